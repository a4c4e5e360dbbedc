version: 1

# These are the application's own roles.
roles:
  member: {permissions: [read, create]}
  owner:  {inherits: [member], permissions: [delete, "mcpsafe:approve", "mcpsafe:audit"]}

tools:
  delete_task: {gate: approve}
  get_report:  {module: reports}
