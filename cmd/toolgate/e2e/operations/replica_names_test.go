package operations_test

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestReplicasKeepAnEndedNameFromOtherGrantsForOneTimeout(t *testing.T) {
	t.Parallel()
	const policy = `{"version": "1", "default": "allow", "handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}],
		"use": [{"tool": "run", "id": "args.name"}], "release": [{"tool": "end", "id": "args.name"}]}}}`
	const demo = `{"name":"demo"}`
	_, replicas := harness.ServeReplicas(t, 2, harness.Setup{OverHTTP: true, Upstream: `timeout = "1h"`, Policy: policy})
	one, two := replicas[0], replicas[1]
	alice := one.As("alice")
	bob := func() harness.Client { return two.WithToken(one.DeclaredToken("bob")) }

	alice.Call("make", demo).Allowed()
	running := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"name":"demo","hold":true}`) })
	one.Upstream.AwaitCalls(t, 2)
	alice.Call("end", demo).Allowed()
	bob().Call("make", demo).Denied("not_owner")
	one.Upstream.Release(t)
	running().Allowed()
	alice.Call("make", demo).Allowed()
	alice.Call("end", demo).Allowed()

	two.Stop()
	two.Write(harness.Files{"gateway.toml": strings.Replace(two.Read("gateway.toml"), `"1h"`, `"2s"`, 1)})
	two.Start()
	harness.Eventually(t, "the name is free", func() bool { return bob().Call("make", demo).OK() })
}
