package gateway

import (
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
)

// Pins is an upstream's pinned tools, or nil if it has no pins file.
func (s *Snapshot) Pins(upstream string) *pin.Pins { return s.pins[upstream] }

func (s *Snapshot) loadPins() (problems diag.Problems) {
	s.pins = map[string]*pin.Pins{}
	for _, name := range slices.Sorted(maps.Keys(s.Config.Upstreams)) {
		path := s.Config.Upstreams[name].Pins
		if path == "" {
			continue
		}
		text, err := diag.ReadText(path)
		if err != nil {
			problems.Add(s.Config.Position("upstreams", name, "pins"),
				"cannot read %s: %v; write it with 'toolgate pin --upstream %s'", diag.Short(path), diag.Cause(err), name)
			continue
		}
		pins, found := pin.Parse(diag.Short(path), text)
		if problems = append(problems, found...); found.Err() == nil {
			s.pins[name] = pins
		}
	}
	return problems
}
