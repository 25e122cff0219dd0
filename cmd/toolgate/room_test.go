package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestEightyGrantsEachGetAProcess(t *testing.T) {
	t.Parallel()
	var tables strings.Builder
	for i := range 80 {
		fmt.Fprintf(&tables, "[grants.g%d]\nupstream = \"sandbox\"\n", i)
	}
	g := serve(t, setup{tables: tables.String()})
	for i := range 80 {
		g.as(fmt.Sprint("g", i)).call("run", `{}`).allowed()
	}
	for i, call := range g.upstream.calls() {
		equal(t, fmt.Sprint("process ", i, " is left"), alive(call.Process), i >= 16)
	}
}
