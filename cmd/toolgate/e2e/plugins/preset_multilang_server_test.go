package plugins_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
)

type multilangSession struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Language  string    `json:"language"`
	State     string    `json:"state"`
	ExpiresAt time.Time `json:"expiresAt"`

	files map[string]string
}

type multilangServer struct{ sessions []*multilangSession }

func startMultilang(string) standInTools {
	server := &multilangServer{sessions: []*multilangSession{}}
	return func(tool string, args standInArguments) standInObject {
		fmt.Printf(`{"level":30,"msg":"Tool called","tool":%q}`+"\n", tool) // it logs on stdout
		server.sessions = slices.DeleteFunc(server.sessions, func(s *multilangSession) bool { return time.Now().After(s.ExpiresAt) })
		switch tool {
		case "sandbox_session":
			return server.manage(args)
		case "sandbox_inspect", "sandbox_security":
			return doubledResult(standInObject{"sessions": server.sessions})
		}
		return server.work(tool, args)
	}
}

// find tries ids before names.
func (m *multilangServer) find(key string) *multilangSession {
	var named *multilangSession
	for _, s := range m.sessions {
		if s.ID == key {
			return s
		} else if s.Name == key {
			named = s
		}
	}
	return named
}

func (m *multilangServer) manage(args standInArguments) standInObject {
	s := m.find(args.Name)
	switch {
	case args.Action == "create":
		return m.create(args)
	case args.Action == "list":
		return doubledResult(standInObject{"success": true, "message": fmt.Sprintf("Found %d sessions", len(m.sessions)), "data": m.sessions})
	case args.Action == "get" && s == nil:
		return doubledResult(standInObject{"success": false, "message": "Session not found"})
	case s == nil:
		return thrownResult("Session %q not found", args.Name)
	case args.Action == "get":
		return doubledResult(standInObject{"success": true, "data": s})
	case args.Action == "extend" && args.TTL == 0:
		return thrownResult("name and ttl are required for extend")
	case args.Action == "extend":
		s.ExpiresAt = s.ExpiresAt.Add(time.Duration(args.TTL) * time.Second)
	case args.Action == "destroy":
		m.sessions = slices.DeleteFunc(m.sessions, func(other *multilangSession) bool { return other == s })
	default:
		s.State = map[string]string{"pause": "paused", "resume": "active"}[args.Action]
	}
	return doubledResult(standInObject{"success": true, "message": "Done: " + args.Action})
}

// create bounds nothing, and takes a name that is another session's id.
// The name "unlucky" fails without isError.
func (m *multilangServer) create(args standInArguments) standInObject {
	switch {
	case args.Name == "" || args.Language == "":
		return thrownResult("name and language are required for create")
	case slices.ContainsFunc(m.sessions, func(s *multilangSession) bool { return s.Name == args.Name }):
		return thrownResult("Session with name %q already exists", args.Name)
	case args.Name == "unlucky":
		return doubledResult(standInObject{"success": false, "message": "The container did not start"})
	}
	s := &multilangSession{
		ID: rand.Text(), Name: args.Name, Language: args.Language, State: "active", files: map[string]string{},
		ExpiresAt: time.Now().Add(time.Duration(cmp.Or(args.TTL, 3600)) * time.Second),
	}
	m.sessions = append(m.sessions, s)
	return doubledResult(standInObject{"success": true, "message": "Session created", "data": s})
}

func (m *multilangServer) work(tool string, args standInArguments) standInObject {
	s := m.find(args.Session)
	switch {
	case tool == "sandbox_execute" && args.Session == "":
		return doubledResult(standInObject{"stdout": "ran in the pool", "exitCode": 0})
	case s == nil:
		return thrownResult("Session %q not found", args.Session)
	case tool == "sandbox_execute":
		return doubledResult(standInObject{"stdout": "ran in " + s.ID, "exitCode": 0})
	case tool == "sandbox_install" && strings.Contains(strings.Join(args.Packages, " "), "=="):
		return doubledResult(standInObject{"success": false, "errors": []string{"Invalid package name"}})
	case tool == "sandbox_install":
		return doubledResult(standInObject{"success": true, "installedPackages": args.Packages})
	case args.Operation == "write":
		s.files[args.Path] = args.Content
		return doubledResult(standInObject{"success": true, "data": "File written"})
	}
	// A file comes as a Node Buffer.
	return doubledResult(standInObject{"success": true, "data": standInObject{"type": "Buffer", "data": []rune(s.files[args.Path])}})
}
