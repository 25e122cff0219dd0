package practice

import (
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	maxFiles    = 32 // per session
	maxFileSize = 32 << 10
)

type executeArguments struct {
	Code    string `json:"code"`
	Session string `json:"session"`
}

func (b *sandbox) execute(args executeArguments) outcome {
	accepted := succeed(nil, "Received %d bytes of code. This is the practice server: nothing was run.", len(args.Code))
	if args.Session == "" {
		return accepted
	}
	return b.within(args.Session, func(*session) outcome { return accepted })
}

type fileArguments struct {
	Session   string `json:"session"`
	Operation string `json:"operation"`
	Path      string `json:"path"`
	Content   string `json:"content"`
}

func (b *sandbox) operate(args fileArguments) outcome {
	name := path.Join("/", args.Path)
	return b.within(args.Session, func(s *session) outcome {
		content, exists := s.files[name]
		switch {
		case args.Operation == "list":
			return s.list(name)
		case args.Operation == "write":
			return s.write(name, args.Content)
		case args.Operation != "read" && args.Operation != "delete":
			return fail("operation must be read, write, list or delete.")
		case !exists:
			return fail("File %.64q not found.", args.Path)
		case args.Operation == "read":
			return succeed(content, "File read from memory.")
		}
		delete(s.files, name)
		return succeed(nil, "File deleted from memory.")
	})
}

func (s *session) list(folder string) outcome {
	names := []string{}
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		if below, ok := strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/"); ok {
			names = append(names, below)
		}
	}
	return succeed(names, "Files in memory: %d.", len(names))
}

func (s *session) write(name, content string) outcome {
	_, exists := s.files[name]
	switch {
	case name == "/" || len(name) > maxName:
		return fail("write needs a file's path, of at most %d bytes.", maxName)
	case len(content) > maxFileSize || !exists && len(s.files) >= maxFiles:
		return fail("A practice session keeps at most %d files of %d bytes.", maxFiles, maxFileSize)
	}
	s.files[name] = content
	return succeed(nil, "File written, in memory only.")
}

type inspectArguments struct {
	Target string `json:"target"`
}

func (b *sandbox) inspect(args inspectArguments) outcome {
	switch args.Target {
	case "sessions", "all":
		return b.manage(sessionArguments{Action: "list"})
	case "pool", "cache", "audit":
		return succeed(nil, "The practice server runs nothing, so it has no %s.", args.Target)
	}
	return fail("target must be pool, cache, sessions, audit or all.")
}

type securityArguments struct {
	Action string `json:"action"`
}

func security(args securityArguments) outcome {
	if !slices.Contains([]string{"events", "violations", "stats"}, args.Action) {
		return fail("action must be events, violations or stats.")
	}
	return succeed(nil, "The practice server runs nothing, so it has no %s.", args.Action)
}
