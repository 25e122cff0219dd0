package main

import (
	"strings"
	"testing"
)

func TestReplicasKeepAnEndedNameFromOtherGrantsForOneTimeout(t *testing.T) {
	t.Parallel()
	const policy = `{"version": "1", "default": "allow", "handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}],
		"use": [{"tool": "run", "id": "args.name"}], "release": [{"tool": "end", "id": "args.name"}]}}}`
	const demo = `{"name":"demo"}`
	_, replicas := serveReplicas(t, 2, setup{overHTTP: true, upstream: `timeout = "1h"`, policy: policy})
	one, two := replicas[0], replicas[1]
	alice := one.as("alice")
	bob := func() client { return two.withToken(one.declaredToken("bob")) }

	alice.call("make", demo).allowed()
	running := background(t, func() answer { return alice.call("run", `{"name":"demo","hold":true}`) })
	one.upstream.awaitCalls(t, 2)
	alice.call("end", demo).allowed()
	bob().call("make", demo).denied("not_owner")
	one.upstream.release(t)
	running().allowed()
	alice.call("make", demo).allowed()
	alice.call("end", demo).allowed()

	two.stop()
	two.write(files{"gateway.toml": strings.Replace(two.read("gateway.toml"), `"1h"`, `"2s"`, 1)})
	two.start()
	eventually(t, "the name is free", func() bool { return bob().call("make", demo).ok() })
}
