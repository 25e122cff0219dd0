package main

import (
	"fmt"
	"slices"
)

// target is a figure with the most that it should be, or 0 for no target.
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
	for _, s := range subjects {
		if baseline := named[s.against]; baseline != nil {
			targets = append(targets, target{"CPU per call: " + s.name + ", to " + s.against, ratio(s, baseline, cpuOf), s.most, "times"})
		}
	}
	if named[overHTTP] != nil && named[proxy] != nil {
		targets = append(targets, target{"p99 latency: " + overHTTP + ", to " + proxy, ratio(named[overHTTP], named[proxy], p99Of), 1.25, "times"})
	}
	return targets
}

func reportTargets(targets []target) {
	fmt.Print("\n| Measure | Measured | Target | |\n|---|---|---|---|\n")
	for _, t := range targets {
		verdict := fmt.Sprint(t.most, " | met")
		if t.most == 0 {
			verdict = "none |"
		} else if t.measured > t.most {
			verdict = fmt.Sprint(t.most, " | missed")
		}
		fmt.Printf("| %s | %.3g %s | %s |\n", t.name, t.measured, t.unit, verdict)
	}
}
