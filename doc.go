// Package mcpsafe makes an MCP server safe to hand to an AI agent.
//
// [Protect] puts authentication, roles, tool classes, rate limits, module
// entitlement, human approval and a redacted audit trail around a server built
// on the official Go SDK. The server's tools do not change.
//
//	policy, err := mcpsafe.LoadPolicy("policy.yaml")
//	store, err := sqlite.Open(ctx, "mcpsafe.db")
//	guard, err := mcpsafe.Protect(server, mcpsafe.Config{Policy: policy, Store: store})
//	defer guard.Close()
//
//	mux.Handle("/mcp", guard) // or guard.ServeStdio(ctx, os.Getenv("MCPSAFE_KEY"))
//	mux.Handle("/console/", console.New(guard, nil))
//
// Inside a tool, [Caller] says who is calling.
//
// Each call takes this way, and a no, an error or a panic at any step ends it:
//
//	authenticate → flood limit → suspension → entitlement → gate → permission
//	→ arguments → scope → rate limit → confirmation or approval
//	→ record "started" → handler → record the outcome
//
// Each step is a package of its own that also works alone; package middleware
// has the types that they share.
package mcpsafe
