package harness

import (
	"fmt"
)

func BoxPolicy(livesIn string) string {
	return fmt.Sprintf(`{"version": "1", "default": "allow", "handles": {"box": {"lives_in": %q,
		"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "run", "id": "args.name"}], "caps": [{"max": 1}]}}}`, livesIn)
}

func (g *Gateway) Handles() (handles []struct{ ID, Grant, State string }) {
	g.Run("handle", "list", "--json").Decode(&handles)
	return handles
}
