// Package compat holds tests only. They check Tenure's two promises against what each
// release left in testdata: a program written against it keeps working, and what it
// stored opens whole and goes on.
package compat
