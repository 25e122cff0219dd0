package plugins_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func launchedID(c harness.Client, arguments string) string {
	c.T.Helper()
	var launched struct {
		ID string `json:"sandbox_id"`
	}
	assert.Must(c.T, json.Unmarshal([]byte(c.Call("launch_sandbox", arguments).Allowed("sb-").Text), &launched))
	return launched.ID
}

// callOnSandbox takes the other arguments with a leading comma.
func callOnSandbox(c harness.Client, tool, id, rest string) harness.Answer {
	c.T.Helper()
	return c.Call(tool, fmt.Sprintf(`{"sandbox_id": %q%s}`, id, rest))
}

func TestPresetModalCarriesATask(t *testing.T) {
	t.Parallel()
	g, alice, _ := servePreset(t, "modal-sandbox", "grant")
	assert.Lacks(t, offeredTools(alice), "push_", "pull_")
	alice.Call("list_sandboxes", `{}`).Allowed()
	id := launchedID(alice, `{"pip_packages": ["numpy", "pandas"], "apt_packages": ["git"], "secrets": {"KEY": "hunter2"}, "volumes": {}}`)
	callOnSandbox(alice, "make_directory", id, `, "path": "/w"`).Allowed()
	callOnSandbox(alice, "write_file_content_to_sandbox", id, `, "sandbox_path": "/w/a.py", "content": "import numpy"`).Allowed()
	callOnSandbox(alice, "execute_command", id, `, "command": ["python", "/w/a.py"]`).Allowed("ran python")
	callOnSandbox(alice, "list_directory_contents", id, `, "path": "/w"`).Allowed()
	callOnSandbox(alice, "read_file_content_from_sandbox", id, `, "path": "/w/a.py"`).Allowed("import numpy")
	callOnSandbox(alice, "remove_path", id, `, "path": "/w", "recursive": true`).Allowed()
	callOnSandbox(alice, "pull_file_from_sandbox", id, `, "sandbox_path": "/w/a.py", "local_path": "a.py"`).Denied("tool_denied")
	alice.Call("list_sandboxes", `{}`).Allowed(id)
	callOnSandbox(alice, "terminate_sandbox", id, "").Allowed(`"success":true`)
	assert.Equal(t, "sandboxes left", len(modalAccount{g.Upstream.Dir}.running()), 0)

	refused := alice.Call("launch_sandbox", `{"secrets": {"KEY": ["hunter2"]}}`).Denied("argument_denied", "secrets")
	assert.Lacks(t, refused.Body+g.Log()+g.Run("audit", "export").Exits(0).Stdout, "hunter2")
}

func TestPresetModalKeepsGrantsApartAcrossARestart(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"shared", "grant"} {
		t.Run(isolation, func(t *testing.T) {
			t.Parallel()
			g, alice, bob := servePreset(t, "modal-sandbox", isolation)
			id, own := launchedID(alice, `{"gpu_type": "T4"}`), launchedID(bob, `{}`)
			checkModalGrantsApart(g, id, own)
			g.Kill()
			g.Start()
			checkModalGrantsApart(g, id, own)
			alice = g.As("alice").Session()
			alice.Call("launch_sandbox", `{"gpu_type": "T4"}`).Denied("capacity_reached")
			callOnSandbox(alice, "terminate_sandbox", id, "").Allowed(`"success":true`)
		})
	}
}

func checkModalGrantsApart(g *harness.Gateway, alices, bobs string) {
	g.T.Helper()
	alice, bob, before := g.As("alice").Session(), g.As("bob").Session(), len(g.Upstream.Calls())
	for tool, rest := range map[string]string{
		"terminate_sandbox":              "",
		"execute_command":                `, "command": ["ls"]`,
		"list_directory_contents":        `, "path": "/"`,
		"make_directory":                 `, "path": "/a"`,
		"remove_path":                    `, "path": "/a"`,
		"read_file_content_from_sandbox": `, "path": "/a"`,
		"write_file_content_to_sandbox":  `, "sandbox_path": "/a", "content": ""`,
	} {
		foreign := callOnSandbox(bob, tool, alices, rest).Denied("not_owner")
		unknown := callOnSandbox(bob, tool, "sb-none", rest).Denied("not_owner")
		assert.Equal(g.T, "the denial", strings.ReplaceAll(foreign.Text, alices, "sb-none"), unknown.Text)
	}
	g.Forwarded(before)
	listed := bob.Call("list_sandboxes", `{}`).Allowed(bobs)
	assert.Equal(g.T, "copies of bob's id", strings.Count(listed.Body, bobs), 2)
	assert.Lacks(g.T, listed.Body, alices)
	callOnSandbox(alice, "execute_command", alices, `, "command": ["ls"]`).Allowed("ran ls")
}

func TestPresetModalWeighsGPUs(t *testing.T) {
	t.Parallel()
	g, alice, bob := servePreset(t, "modal-sandbox", "shared")
	for count, code := range map[string]string{"8": "capacity_reached", `"8"`: "argument_denied", "-8": "argument_denied"} {
		alice.Call("launch_sandbox", `{"gpu_type": "H100", "gpu_count": `+count+`}`).Denied(code)
	}
	g.Forwarded(0)
	launchedID(alice, `{"gpu_count": 8}`) // no gpu_type, so no GPU
	for _, count := range []string{"", `, "gpu_count": 0`, `, "gpu_count": null`, `, "gpu_count": 1`} {
		withGPU := `{"gpu_type": "T4"` + count + `}`
		id := launchedID(alice, withGPU)
		alice.Call("launch_sandbox", withGPU).Denied("capacity_reached")
		callOnSandbox(alice, "terminate_sandbox", id, "").Allowed()
	}
	launchedID(alice, `{"gpu_type": "T4"}`)
	launchedID(alice, `{"gpu_type": null}`)
	launchedID(bob, `{"gpu_type": "T4"}`)
	var gpus int64
	for _, s := range (modalAccount{g.Upstream.Dir}).running() {
		gpus += s.GPUs
	}
	assert.Equal(t, "GPUs in the account", gpus, 2)
}

func TestPresetModalGivesThreeOfTwentyParallelLaunches(t *testing.T) {
	t.Parallel()
	g, alice, _ := servePreset(t, "modal-sandbox", "grant")
	var launches []func() harness.Answer
	for range 20 {
		launches = append(launches, harness.Background(t, func() harness.Answer { return alice.Call("launch_sandbox", `{}`) }))
	}
	launched := 0
	for _, wait := range launches {
		if a := wait(); a.OK() {
			launched++
		} else {
			a.Denied("capacity_reached")
		}
	}
	assert.Equal(t, "launches allowed", launched, 3)
	assert.Equal(t, "sandboxes running", len(modalAccount{g.Upstream.Dir}.running()), 3)
}

func TestPresetModalFreesThePlaceOfWhatIsNotRunning(t *testing.T) {
	t.Parallel()
	g, alice, _ := servePreset(t, "modal-sandbox", "grant")
	assert.Contains(t, alice.Call("launch_sandbox", `{"gpu_type": "B200"}`).Text, "No B200")
	alice.Call("launch_sandbox", `{"gpu_type": "T4", "pip_packages": ["scipy"]}`).Allowed("did not build")
	alice.Call("launch_sandbox", `{"gpu_type": "T4", "pip_packages": ["reqeusts"]}`).Denied("plugin_denied", "reqeusts")
	id := launchedID(alice, `{"gpu_type": "T4"}`)

	modalAccount{g.Upstream.Dir}.save(modalSandbox{ID: id, Ends: time.Now().Add(-time.Minute)}) // it stopped by itself
	callOnSandbox(alice, "terminate_sandbox", id, "").Allowed(`"success":false`)
	launchedID(alice, `{"gpu_type": "T4"}`)
}

func TestPresetModalBoundsALaunch(t *testing.T) {
	t.Parallel()
	g, alice, _ := servePreset(t, "modal-sandbox", "grant")
	for name, values := range map[string][]string{
		"timeout_seconds": {"0", "-1", "3601", `"600"`},
		"cpu":             {"0", "64"},
		"memory":          {"-1", "1000000"},
		"volumes":         {`{"/data": "shared"}`},
		"python_version":  {`"3.12 x"`},
		"workdir":         {`"/a\nb"`, `"/a\n"`, `"a"`},
		"gpu_type":        {`"H100:8"`},
	} {
		for _, value := range values {
			alice.Call("launch_sandbox", fmt.Sprintf(`{%q: %s}`, name, value)).Denied("argument_denied", name)
		}
	}
	alice.Call("launch_sandbox", `{"apt_packages": ["numpy"]}`).Denied("plugin_denied", "apt")
	g.Forwarded(0)
	id := launchedID(alice, `{"timeout_seconds": 3600, "cpu": 8, "memory": 16384, "python_version": "3.13", "workdir": "/work"}`)
	callOnSandbox(alice, "execute_command", id, `, "command": ["ls"], "timeout_seconds": 301`).Denied("argument_denied", "timeout_seconds")
	for range 9 {
		callOnSandbox(alice, "terminate_sandbox", launchedID(alice, `{}`), "").Allowed()
	}
	alice.Call("launch_sandbox", `{}`).Denied("rate_limited", "10 calls per minute")
}
