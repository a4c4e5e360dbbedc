// Package middleware is the guard's vocabulary, and the chain that runs its
// stages as [mcp.Middleware].
//
// Most programs call mcpsafe.Protect and come here only for the types: a
// [Principal] to return from an authenticator, a [Denial] to return from a
// handler, a [Stage] of their own. [NewChain] is for using stages without the rest.
//
// This is the only package that knows MCP's methods. It turns each request into
// a [Call], finds the [Rule] of its target, and reads the arguments strictly,
// so that a stage is the same few lines on every transport and protocol version.
package middleware
