// Package chaos holds one test. A seeded, bounded workload goes on while each process of an
// installation is in turn killed, paused and restarted, and a checker then compares what
// clients were told with what is stored. "make chaos" runs the long form.
package chaos
