// Package conformance holds tests only. They send the official MCP conformance runner
// and real clients through a round-robin proxy to two server processes.
//
// They need Node 22, the packages of package.json and FastMCP, so they are behind
// the build tag "conformance": run them with "make conformance".
package conformance
