package main

import (
	"fmt"
	"slices"
)

// target is a figure with the most that it should be.
type target struct {
	name           string
	measured, most float64
	unit           string
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

type figure func(turn) float64

func cpuOf(t turn) float64 { return t.cpu }
func p99Of(t turn) float64 { return t.p99 }

func (s *subject) median(of figure) float64 {
	var values []float64
	for _, t := range s.turns {
		values = append(values, of(t))
	}
	return median(values)
}

// ratio is taken within each round, so that a machine whose speed drifts does not bend it.
func ratio(a, b *subject, of figure) float64 {
	var ratios []float64
	for i := range a.turns {
		ratios = append(ratios, of(a.turns[i])/of(b.turns[i]))
	}
	return median(ratios)
}

func reportLoad(subjects []*subject) (targets []target) {
	fmt.Print("| Subject | CPU per call | Calls a second | p50 | p99 | Peak memory |\n|---|---|---|---|---|---|\n")
	named := map[string]*subject{}
	for _, s := range subjects {
		named[s.name] = s
		fmt.Printf("| %s | %.0f µs | %.0f | %.2f ms | %.2f ms | %.0f MiB |\n", s.name, s.median(cpuOf), s.median(func(t turn) float64 { return t.rate }),
			s.median(func(t turn) float64 { return t.p50 })/1000, s.median(p99Of)/1000, memory(s.pid, "VmHWM"))
	}
	compare := func(name, a, b string, of figure, most float64) {
		if named[a] != nil && named[b] != nil {
			targets = append(targets, target{name, ratio(named[a], named[b], of), most, "times"})
		}
	}
	compare("CPU per call, HTTP upstream, to ReverseProxy", overHTTP, baseline, cpuOf, 1)
	compare("The same with package-allowlist", withPlugin, baseline, cpuOf, 1.35)
	compare("CPU per call, stdio upstream, to ReverseProxy", overStdio, baseline, cpuOf, 0.75)
	compare("p99 latency, HTTP upstream, to ReverseProxy", overHTTP, baseline, p99Of, 1.25)
	compare("CPU per call with 10,000 grants and 1,000 tools, to our own", atScale, overHTTP, cpuOf, 1.25)
	return targets
}

func reportTargets(targets []target) {
	fmt.Print("\n| Measure | Measured | Target | |\n|---|---|---|---|\n")
	for _, t := range targets {
		verdict := "met"
		if t.measured > t.most {
			verdict = "missed"
		}
		fmt.Printf("| %s | %.3g %s | %g | %s |\n", t.name, t.measured, t.unit, t.most, verdict)
	}
}
