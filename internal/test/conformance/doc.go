// Package conformance holds tests only. They send the official MCP conformance runner
// and the official clients through a round-robin proxy to two server processes.
//
// They need Node 22 and the packages of package.json, so they are behind the build
// tag "conformance": run them with "make conformance".
package conformance
