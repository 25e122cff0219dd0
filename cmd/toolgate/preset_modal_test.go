package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

func launchedID(c client, arguments string) string {
	c.t.Helper()
	var launched struct {
		ID string `json:"sandbox_id"`
	}
	must(c.t, json.Unmarshal([]byte(c.call("launch_sandbox", arguments).allowed("sb-").text), &launched))
	return launched.ID
}

// callOnSandbox takes the other arguments with a leading comma.
func callOnSandbox(c client, tool, id, rest string) answer {
	c.t.Helper()
	return c.call(tool, fmt.Sprintf(`{"sandbox_id": %q%s}`, id, rest))
}

func TestPresetModalCarriesATask(t *testing.T) {
	t.Parallel()
	g, alice, _ := servePreset(t, "modal-sandbox", "grant")
	lacks(t, offeredTools(alice), "push_", "pull_")
	alice.call("list_sandboxes", `{}`).allowed()
	id := launchedID(alice, `{"pip_packages": ["numpy", "pandas"], "apt_packages": ["git"], "secrets": {"KEY": "hunter2"}, "volumes": {}}`)
	callOnSandbox(alice, "make_directory", id, `, "path": "/w"`).allowed()
	callOnSandbox(alice, "write_file_content_to_sandbox", id, `, "sandbox_path": "/w/a.py", "content": "import numpy"`).allowed()
	callOnSandbox(alice, "execute_command", id, `, "command": ["python", "/w/a.py"]`).allowed("ran python")
	callOnSandbox(alice, "list_directory_contents", id, `, "path": "/w"`).allowed()
	callOnSandbox(alice, "read_file_content_from_sandbox", id, `, "path": "/w/a.py"`).allowed("import numpy")
	callOnSandbox(alice, "remove_path", id, `, "path": "/w", "recursive": true`).allowed()
	callOnSandbox(alice, "pull_file_from_sandbox", id, `, "sandbox_path": "/w/a.py", "local_path": "a.py"`).denied("tool_denied")
	alice.call("list_sandboxes", `{}`).allowed(id)
	callOnSandbox(alice, "terminate_sandbox", id, "").allowed(`"success":true`)
	equal(t, "sandboxes left", len(modalAccount(g.upstream).running()), 0)

	refused := alice.call("launch_sandbox", `{"secrets": {"KEY": ["hunter2"]}}`).denied("argument_denied", "secrets")
	lacks(t, refused.body+g.log()+g.run("audit", "export").exits(0).stdout, "hunter2")
}

func TestPresetModalKeepsGrantsApartAcrossARestart(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"shared", "grant"} {
		t.Run(isolation, func(t *testing.T) {
			t.Parallel()
			g, alice, bob := servePreset(t, "modal-sandbox", isolation)
			id, own := launchedID(alice, `{"gpu_type": "T4"}`), launchedID(bob, `{}`)
			checkModalGrantsApart(g, id, own)
			g.kill()
			g.start()
			checkModalGrantsApart(g, id, own)
			alice = g.as("alice").session()
			alice.call("launch_sandbox", `{"gpu_type": "T4"}`).denied("capacity_reached")
			callOnSandbox(alice, "terminate_sandbox", id, "").allowed(`"success":true`)
		})
	}
}

func checkModalGrantsApart(g *gateway, alices, bobs string) {
	g.t.Helper()
	alice, bob, before := g.as("alice").session(), g.as("bob").session(), len(g.upstream.calls())
	for tool, rest := range map[string]string{
		"terminate_sandbox":              "",
		"execute_command":                `, "command": ["ls"]`,
		"list_directory_contents":        `, "path": "/"`,
		"make_directory":                 `, "path": "/a"`,
		"remove_path":                    `, "path": "/a"`,
		"read_file_content_from_sandbox": `, "path": "/a"`,
		"write_file_content_to_sandbox":  `, "sandbox_path": "/a", "content": ""`,
	} {
		foreign := callOnSandbox(bob, tool, alices, rest).denied("not_owner")
		unknown := callOnSandbox(bob, tool, "sb-none", rest).denied("not_owner")
		equal(g.t, "the denial", strings.ReplaceAll(foreign.text, alices, "sb-none"), unknown.text)
	}
	g.forwarded(before)
	listed := bob.call("list_sandboxes", `{}`).allowed(bobs)
	equal(g.t, "copies of bob's id", strings.Count(listed.body, bobs), 2)
	lacks(g.t, listed.body, alices)
	callOnSandbox(alice, "execute_command", alices, `, "command": ["ls"]`).allowed("ran ls")
}

func TestPresetModalWeighsGPUs(t *testing.T) {
	t.Parallel()
	g, alice, bob := servePreset(t, "modal-sandbox", "shared")
	for count, code := range map[string]string{"8": "capacity_reached", `"8"`: "argument_denied", "-8": "argument_denied"} {
		alice.call("launch_sandbox", `{"gpu_type": "H100", "gpu_count": `+count+`}`).denied(code)
	}
	g.forwarded(0)
	launchedID(alice, `{"gpu_count": 8}`) // no gpu_type, so no GPU
	for _, count := range []string{"", `, "gpu_count": 0`, `, "gpu_count": null`, `, "gpu_count": 1`} {
		withGPU := `{"gpu_type": "T4"` + count + `}`
		id := launchedID(alice, withGPU)
		alice.call("launch_sandbox", withGPU).denied("capacity_reached")
		callOnSandbox(alice, "terminate_sandbox", id, "").allowed()
	}
	launchedID(alice, `{"gpu_type": "T4"}`)
	launchedID(alice, `{"gpu_type": null}`)
	launchedID(bob, `{"gpu_type": "T4"}`)
	var gpus int64
	for _, s := range modalAccount(g.upstream).running() {
		gpus += s.GPUs
	}
	equal(t, "GPUs in the account", gpus, 2)
}

func TestPresetModalGivesThreeOfTwentyParallelLaunches(t *testing.T) {
	t.Parallel()
	g, alice, _ := servePreset(t, "modal-sandbox", "grant")
	var launches []func() answer
	for range 20 {
		launches = append(launches, background(t, func() answer { return alice.call("launch_sandbox", `{}`) }))
	}
	launched := 0
	for _, wait := range launches {
		if a := wait(); a.ok() {
			launched++
		} else {
			a.denied("capacity_reached")
		}
	}
	equal(t, "launches allowed", launched, 3)
	equal(t, "sandboxes running", len(modalAccount(g.upstream).running()), 3)
}

func TestPresetModalFreesThePlaceOfWhatIsNotRunning(t *testing.T) {
	t.Parallel()
	g, alice, _ := servePreset(t, "modal-sandbox", "grant")
	contains(t, alice.call("launch_sandbox", `{"gpu_type": "B200"}`).text, "No B200")
	alice.call("launch_sandbox", `{"gpu_type": "T4", "pip_packages": ["scipy"]}`).allowed("did not build")
	alice.call("launch_sandbox", `{"gpu_type": "T4", "pip_packages": ["reqeusts"]}`).denied("plugin_denied", "reqeusts")
	id := launchedID(alice, `{"gpu_type": "T4"}`)

	modalAccount(g.upstream).save(modalSandbox{ID: id, Ends: time.Now().Add(-time.Minute)}) // it stopped by itself
	callOnSandbox(alice, "terminate_sandbox", id, "").allowed(`"success":false`)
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
			alice.call("launch_sandbox", fmt.Sprintf(`{%q: %s}`, name, value)).denied("argument_denied", name)
		}
	}
	alice.call("launch_sandbox", `{"apt_packages": ["numpy"]}`).denied("plugin_denied", "apt")
	g.forwarded(0)
	id := launchedID(alice, `{"timeout_seconds": 3600, "cpu": 8, "memory": 16384, "python_version": "3.13", "workdir": "/work"}`)
	callOnSandbox(alice, "execute_command", id, `, "command": ["ls"], "timeout_seconds": 301`).denied("argument_denied", "timeout_seconds")
	for range 9 {
		callOnSandbox(alice, "terminate_sandbox", launchedID(alice, `{}`), "").allowed()
	}
	alice.call("launch_sandbox", `{}`).denied("rate_limited", "10 calls per minute")
}
