# The default policy. Each published action adds a rule with its class and its limit.
version: 1

roles:
  viewer:   {permissions: [read, "click:pair"]}
  member:   {inherits: [viewer], permissions: [execute, create, update]}
  reviewer: {inherits: [member], permissions: ["click:review"]}
  admin:    {inherits: [reviewer], permissions: [delete, "mcpsafe:*"]}

# A person has reviewed each action, and it changes nothing without confirm: true.
# The agent sets that argument, so a delete also asks the user.
classes:
  read:    {gate: allow, limit: 100/min}
  execute: {gate: allow, limit: 20/min}
  create:  {gate: allow, limit: 20/min}
  update:  {gate: allow, limit: 20/min}
  delete:  {gate: confirm, limit: 10/min}
