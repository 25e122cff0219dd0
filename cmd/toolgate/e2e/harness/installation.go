package harness

import (
	"slices"
	"testing"
)

// BeforeInit is an empty folder, and the arguments that make init start the recording upstream.
func BeforeInit(t *testing.T) (g *Gateway, server []string) {
	t.Helper()
	g = &Gateway{T: t, Dir: t.TempDir(), Upstream: Upstream{t.TempDir()}}
	t.Cleanup(g.CleanUp)
	return g, g.Upstream.CommandFlags(t)
}

func InitWith(g *Gateway, server []string, flags ...string) Output {
	g.T.Helper()
	return g.Run(append(append([]string{"init"}, flags...), server...)...)
}

// Installation is the command that runs a toolgate outside the checkout.
type Installation []string

func (i Installation) with(args ...string) []string { return slices.Concat(i[1:], args) }

func (i Installation) Run(g *Gateway, args ...string) Output {
	g.T.Helper()
	return g.RunProgram(i[0], i.with(args...)...)
}

// Serve is gateway.start for this binary, with no shared Wasm cache.
func (i Installation) Serve(g *Gateway) {
	g.T.Helper()
	g.ListenOn("127.0.0.1:0")
	g.launch(i[0], i.with("serve")...)
}
