package practice

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"
)

const (
	maxSessions = 100
	maxPackages = 200 // per session
	maxName     = 256 // bytes, of a session or a package
	defaultTTL  = 3600
	maxTTL      = 365 * 24 * 3600
)

type session struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Language  string    `json:"language"`
	State     string    `json:"state"`
	ExpiresAt time.Time `json:"expiresAt"`
	Packages  []string  `json:"packages"`

	files map[string]string // by absolute path
}

// sandbox is the state of one server.
type sandbox struct{ sessions []*session }

type sessionArguments struct {
	Action   string  `json:"action"`
	Name     string  `json:"name"`
	Language string  `json:"language"`
	TTL      float64 `json:"ttl"`
}

type installArguments struct {
	Session  string   `json:"session"`
	Packages []string `json:"packages"`
}

func (b *sandbox) dropExpired() {
	b.sessions = slices.DeleteFunc(b.sessions, func(s *session) bool { return !time.Now().Before(s.ExpiresAt) })
}

// find needs no order between ids and names, as create keeps them apart.
func (b *sandbox) find(nameOrID string) *session {
	for _, s := range b.sessions {
		if s.ID == nameOrID || s.Name == nameOrID {
			return s
		}
	}
	return nil
}

func notFound(nameOrID string) outcome {
	return fail("Session %.64q not found. Create it with sandbox_session.", nameOrID)
}

func (b *sandbox) manage(args sessionArguments) outcome {
	b.dropExpired()
	if args.TTL > maxTTL || args.TTL < -maxTTL {
		return fail("ttl is at most %d seconds on the practice server.", maxTTL)
	}
	ttl := time.Duration(cmp.Or(args.TTL, defaultTTL) * float64(time.Second))
	switch args.Action {
	case "create":
		return b.create(args.Name, args.Language, ttl)
	case "list":
		return succeed(append([]*session{}, b.sessions...), "Practice sessions: %d.", len(b.sessions))
	case "get", "pause", "resume", "destroy", "extend":
		return b.change(args.Action, args.Name, ttl)
	}
	return fail("action must be create, list, get, pause, resume, destroy or extend.")
}

func (b *sandbox) create(name, language string, ttl time.Duration) outcome {
	languages := []string{"python", "typescript", "javascript", "go", "rust", "bash"}
	switch {
	case name == "" || len(name) > maxName:
		return fail("create needs a name of 1 to %d bytes.", maxName)
	case !slices.Contains(languages, language):
		return fail("create needs a language: %s.", strings.Join(languages, ", "))
	case b.find(name) != nil:
		return fail("Session %q already exists.", name)
	case len(b.sessions) >= maxSessions:
		return fail("The practice server keeps at most %d sessions. Destroy one first.", maxSessions)
	}
	s := &session{
		ID: strings.ToLower(rand.Text()), Name: name, Language: language, State: "active",
		ExpiresAt: time.Now().Add(ttl).UTC().Truncate(time.Millisecond), Packages: []string{},
		files: map[string]string{},
	}
	b.sessions = append(b.sessions, s)
	return succeed(s, "Practice session created, in memory only: no container was started.")
}

func (b *sandbox) change(action, name string, ttl time.Duration) outcome {
	s := b.find(name)
	if s == nil {
		return notFound(name)
	}
	switch action {
	case "pause":
		s.State = "paused"
	case "resume":
		s.State = "active"
	case "extend":
		if time.Until(s.ExpiresAt)+ttl > maxTTL*time.Second {
			return fail("A practice session has at most %d seconds left.", maxTTL)
		}
		s.ExpiresAt = s.ExpiresAt.Add(ttl)
	case "destroy":
		b.sessions = slices.DeleteFunc(b.sessions, func(other *session) bool { return other == s })
		return succeed(nil, "Practice session destroyed.")
	}
	return succeed(s, "The practice session is %s. Its packages are recorded, not installed.", s.State)
}

// within does work in a session, if that is alive and not paused.
func (b *sandbox) within(nameOrID string, work func(*session) outcome) outcome {
	b.dropExpired()
	s := b.find(nameOrID)
	switch {
	case s == nil:
		return notFound(nameOrID)
	case s.State == "paused":
		return fail("The session is paused. Resume it first.")
	}
	return work(s)
}

func (b *sandbox) install(args installArguments) outcome {
	return b.within(args.Session, func(s *session) outcome { return s.record(args.Packages) })
}

func (s *session) record(names []string) outcome {
	if len(names) == 0 {
		return fail("packages must name at least one package.")
	}
	packages := slices.Clone(s.Packages)
	for _, name := range names {
		if !slices.Contains(packages, name) {
			packages = append(packages, name)
		}
		if name == "" || len(name) > maxName || len(packages) > maxPackages {
			return fail("A practice session keeps at most %d packages, named in 1 to %d bytes.", maxPackages, maxName)
		}
	}
	s.Packages = packages
	return succeed(s, "Packages recorded. This is the practice server: nothing was installed.")
}
