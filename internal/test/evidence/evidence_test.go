package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tenure/tenure/internal/op/contract"
	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestEveryOperationCitesTestsThatExist(t *testing.T) {
	operations, err := operationIDs()
	Check(t, err)
	citable, err := citableTests(Root())
	Check(t, err)
	evidence := contract.Evidence()
	for _, id := range operations {
		if len(evidence[id]) == 0 {
			t.Errorf(`%s cites no test: write one and run "make evidence"`, id)
		}
		for _, test := range evidence[id] {
			if ok, exists := citable[test]; !exists {
				t.Errorf(`%s cites %s, which does not exist: run "make evidence"`, id, test)
			} else if !ok {
				t.Errorf(`%s cites %s, which shares its name or reaches none of testkit's %v`, id, test, trackers)
			}
		}
		delete(evidence, id)
	}
	for id := range evidence {
		t.Errorf(`%s has evidence and is no operation: run "make evidence"`, id)
	}
}

func TestCitationsChangeOnlyWhereTheRunContradictsThem(t *testing.T) {
	citable := map[string]bool{"TestNotRun": true, "TestBroad": true, "TestNarrow": true, "TestCancelOfARun": true, "TestOther": true}
	calls := map[string][]string{
		"TestBroad":        {"cancel_run", "get_run", "start_run"},
		"TestNarrow":       {"cancel_run", "start_run"},
		"TestCancelOfARun": {"cancel_run", "get_run", "list_runs", "start_run"},
		"TestOther":        {"get_run"},
		"TestNotCitable":   {"cancel_run"},
	}
	Equal(t, cite("cancel_run", []string{"TestNotRun", "TestOther", "TestGone", "TestBroad"}, citable, calls), []string{"TestNotRun", "TestBroad"})
	Equal(t, cite("cancel_run", []string{"TestOther"}, citable, calls), []string{"TestCancelOfARun", "TestNarrow"})
	Equal(t, len(cite("delete_run", nil, citable, calls)), 0)
}

func TestOnlyATrackedTestWithAUniqueNameIsCitable(t *testing.T) {
	root := t.TempDir()
	for dir, source := range map[string]string{
		"a": "func TestDirect() { testkit.New() }; func TestIndirect() { fixture() }; func fixture() { NewWorking() }; func TestTwice() { New() }",
		"b": "func TestPure() { errors.New(); fixture() }; func fixture() { fixture() }; func TestTwice() { New() }",
	} {
		Check(t, os.Mkdir(filepath.Join(root, dir), 0o755))
		Check(t, os.WriteFile(filepath.Join(root, dir, "x_test.go"), []byte("package x; "+source), 0o644))
	}
	citable, err := citableTests(root)
	Check(t, err)
	Equal(t, citable, map[string]bool{"TestDirect": true, "TestIndirect": true, "TestPure": false, "TestTwice": false})
}
