package main_test

import (
	"testing"

	"github.com/tenure/tenure/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
