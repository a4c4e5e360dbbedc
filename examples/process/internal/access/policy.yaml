# What may be launched, and how often, is in the server's configuration.
# This says who may ask. The configuration can only close gates further.
version: 1
roles:
  viewer:   {permissions: ["process:view"]}
  operator: {permissions: ["process:*"]}
  admin:    {permissions: ["process:*", "mcpsafe:approve", "mcpsafe:audit", "mcpsafe:admin"]}

flood: 2000/s
classes:
  read:    {limit: none}
  execute: {limit: none}

tools:
  "process_get_*":  {class: read, permission: "process:view"}
  "process_list*":  {class: read, permission: "process:view"}
  "process_wait*":  {class: read, permission: "process:view"}

  "process_start*":       {class: execute, permission: "process:run"}
  process_extend_timeout: {class: execute, permission: "process:run"}
  process_create_group:   {class: execute, permission: "process:run"}
  process_add_to_group:   {class: execute, permission: "process:run"}
  process_send_stdin:     {class: execute, permission: "process:run", sensitive: [data]}
  process_close_stdin:    {class: execute, permission: "process:run"}

  # Callers can end only what they started.
  "process_terminate*": {class: execute, permission: "process:stop"}
  process_stop_service: {class: execute, permission: "process:stop"}
