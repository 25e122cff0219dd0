package plugins_test

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// modalAccount is a folder with a file per sandbox, so that sandboxes outlive
// the server and every process sees them all.
type modalAccount struct{ dir string }

type modalSandbox struct {
	ID    string
	GPUs  int64
	Ends  time.Time
	Files map[string]string
}

func startModal(dir string) standInTools { return modalAccount{dir}.call }

func (m modalAccount) save(s modalSandbox) {
	draft := filepath.Join(m.dir, "draft-"+rand.Text())
	if err := cmp.Or(os.WriteFile(draft, []byte(standInJSON(s)), 0o600), os.Rename(draft, filepath.Join(m.dir, s.ID))); err != nil {
		panic(err)
	}
}

func (m modalAccount) load(id string) (s modalSandbox, err error) {
	text, err := os.ReadFile(filepath.Join(m.dir, filepath.Base(id)))
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	return s, err
}

func (m modalAccount) running() (sandboxes []modalSandbox) {
	paths, _ := filepath.Glob(filepath.Join(m.dir, "sb-*")) // the pattern is valid
	for _, path := range paths {
		if s, err := m.load(path); err == nil && time.Now().Before(s.Ends) {
			sandboxes = append(sandboxes, s)
		}
	}
	return sandboxes
}

func (m modalAccount) call(tool string, args standInArguments) standInObject {
	switch tool {
	case "launch_sandbox":
		return m.launch(args)
	case "list_sandboxes":
		return m.list()
	}
	s, err := m.load(args.SandboxID)
	stopped := time.Now().After(s.Ends)
	switch {
	case err != nil:
		return thrownResult("Error calling tool %q: %v", tool, err)
	case tool == "terminate_sandbox":
		s.Ends = time.Time{}
		m.save(s)
		return doubledResult(standInObject{"success": !stopped})
	case stopped:
		return thrownResult("Sandbox %s is not running", s.ID)
	case tool == "execute_command":
		return doubledResult(standInObject{"stdout": "ran " + strings.Join(args.Command, " "), "returncode": 0})
	case tool == "read_file_content_from_sandbox":
		return doubledResult(standInObject{"content": s.Files[args.Path]})
	case tool == "write_file_content_to_sandbox":
		s.Files[args.SandboxPath] = args.Content
		m.save(s)
	}
	return doubledResult(standInObject{"success": true})
}

// launch fails for a B200, and without isError for scipy.
func (m modalAccount) launch(args standInArguments) standInObject {
	if args.GPUType == "B200" {
		return thrownResult("No B200 is available")
	} else if slices.Contains(args.PipPackages, "scipy") {
		return doubledResult(standInObject{"status": "error", "message": "The image did not build"})
	}
	s := modalSandbox{
		ID: "sb-" + rand.Text(), Files: map[string]string{},
		Ends: time.Now().Add(time.Duration(cmp.Or(args.TimeoutSeconds, 600)) * time.Second),
	}
	if args.GPUType != "" {
		count, _ := args.GPUCount.Int64() // absent is 0
		s.GPUs = cmp.Or(count, 1)
	}
	m.save(s)
	return doubledResult(standInObject{"sandbox_id": s.ID, "status": "running", "pip_packages": args.PipPackages})
}

// list answers as FastMCP does: wrapped in structuredContent, and with no text when empty.
func (m modalAccount) list() standInObject {
	entries := []any{}
	for _, s := range m.running() {
		entries = append(entries, standInObject{"sandbox_id": s.ID, "sandbox_status": "running"})
	}
	result := textualResult(entries)
	if len(entries) == 0 {
		result["content"] = entries
	}
	result["structuredContent"] = standInObject{"result": entries}
	return result
}
