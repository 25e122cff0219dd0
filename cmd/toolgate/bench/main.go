// Command bench measures the toolgate binary beside proxies that check nothing.
// Run it from the repository's root, on Linux: go run ./cmd/toolgate/bench
//
// For the gateway's allocations and profiles under one row:
//
//	go test ./cmd/toolgate/bench -bench Call/schema -benchtime 100000x -cpuprofile cpu.out -memprofile mem.out
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

func main() {
	log.SetFlags(0)
	runPeer()
	rounds := flag.Int("rounds", 5, "interleaved rounds")
	length := flag.Duration("round", 2*time.Second, "the length of one subject's turn")
	only := flag.String("only", "", "a `regexp` of the rows to run beside their baselines, which also skips size, memory and start")
	flag.Parse()
	if err := run(*rounds, *length, *only); err != nil {
		log.Fatal(err)
	}
}

func run(rounds int, length time.Duration, only string) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "toolgate-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r := &rig{dir: dir, root: ".", binary: filepath.Join(dir, "toolgate")}
	defer r.stopAll()
	build := exec.Command("go", "build", "-o", r.binary, "./cmd/toolgate")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building toolgate: %w\n%s", err, out)
	}
	if err := r.startUpstreams(); err != nil {
		return err
	}
	subjects, err := r.startSubjects(chooseRows(wanted))
	if err != nil {
		return err
	}
	for round := -1; round < rounds; round++ { // the first warms up
		for i := range subjects {
			s := subjects[(i+round+1)%len(subjects)] // nobody always runs first
			turn, err := s.load(length)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			if round >= 0 {
				s.turns = append(s.turns, turn)
			}
		}
	}
	targets := reportLoad(subjects)
	if only == "" {
		more, err := r.measureFootprint()
		if err != nil {
			return err
		}
		targets = append(targets, more...)
	}
	reportTargets(targets)
	return nil
}
