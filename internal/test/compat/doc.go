// Package compat holds tests only. They check Tenure's two promises against what each
// release left in testdata: a program written against it keeps working, and what it
// stored opens whole and goes on.
//
// The tests behind the build tag "upgrade" also build each release and upgrade it live: run "make upgrade".
package compat
