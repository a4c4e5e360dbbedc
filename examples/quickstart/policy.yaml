version: 1

roles:
  viewer:  {permissions: [read]}
  editor:  {inherits: [viewer], permissions: [execute, create, update, delete]}
  officer: {permissions: ["mcpsafe:approve", "mcpsafe:audit", "mcpsafe:admin"]}

# A tool with no rule is ruled by its class: listNotes is a read, and
# updateNote is blocked for everyone, as updates and deletes are by default.
tools:
  createNote:  {sensitive: [pin]}
  deleteNote:  {gate: approve}
  searchNotes: {limit: 2/min}
  getInsights: {module: analytics}
