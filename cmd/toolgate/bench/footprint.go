package main

import (
	"net/http"
	"os"
	"regexp"
	"time"
)

// measureFootprint measures what is not load, each on a gateway of its own.
func (r *rig) measureFootprint() (targets []target, err error) {
	for _, measure := range []func() ([]target, error){r.measureLargeCalls, r.measureStreams, r.measureStart} {
		measured, err := measure()
		if err != nil {
			return nil, err
		}
		targets = append(targets, measured...)
	}
	return targets, nil
}

// warmGateway is a new gateway that has served one call.
func (r *rig) warmGateway(name string) (s *subject, c *caller, err error) {
	row := plainRow
	row.name = name
	if s, err = r.startSubject(row); err == nil {
		c, err = s.dial(0)
	}
	if err == nil {
		_, err = c.call(0, 1, s.call)
	}
	return s, c, err
}

func (r *rig) measureLargeCalls() ([]target, error) {
	const small, large = 1 << 19, 5 << 20
	s, c, err := r.warmGateway("large calls")
	if err != nil {
		return nil, err
	}
	defer c.conn.Close()
	before := memory(s.pid, "VmRSS")
	if _, err := c.call(0, 1, padded(large)); err != nil {
		return nil, err
	}
	growth := (memory(s.pid, "VmHWM") - before) / (large >> 20)
	times := map[int][]float64{}
	for n := range 42 {
		size := []int{small, large}[n%2]
		took, err := c.call(0, n, padded(size))
		if err != nil {
			return nil, err
		}
		times[size] = append(times[size], took.Seconds())
	}
	return []target{
		{"Time of a 5 MiB call, to a 0.5 MiB one", median(times[large]) / median(times[small]), 12, "times"},
		{"Memory growth by one 5 MiB call, to its body", growth, 4, "times"},
	}, nil
}

// measureStreams gives each stream a TLS connection and a session of its own.
func (r *rig) measureStreams() ([]target, error) {
	const streams = 250
	s, c, err := r.warmGateway("streams")
	if err != nil {
		return nil, err
	}
	defer c.conn.Close()
	before := memory(s.pid, "VmRSS")
	for range streams {
		c, err := s.dial(0)
		if err != nil {
			return nil, err
		}
		defer c.conn.Close()
		if err = c.shakeHands(); err == nil {
			_, err = c.send(http.MethodGet, nil) //nolint:bodyclose // closing would read it to its end
		}
		if err != nil {
			return nil, err
		}
	}
	return []target{{"Resident memory per open stream", (memory(s.pid, "VmRSS") - before) * 1024 / streams, 100, "KiB"}}, nil
}

// measureStart runs the checked-in configuration, on free ports. The first start compiles the plugins.
func (r *rig) measureStart() ([]target, error) {
	config, err := os.ReadFile("gateway.toml")
	if err != nil {
		return nil, err
	}
	files := map[string]string{"gateway.toml": regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllString(string(config), "127.0.0.1:0")}
	var starts []float64
	var idle float64
	for i := range 6 {
		began := time.Now()
		cmd, err := r.start("start", files, announced, r.binary, "serve")
		if err != nil {
			return nil, err
		}
		if starts = append(starts, time.Since(began).Seconds()); i < 2 {
			time.Sleep(2 * time.Second)
			idle = max(idle, memory(cmd.Process.Pid, "VmRSS"))
		}
		stop(cmd)
	}
	return []target{
		{"Resident memory, idle, after a cold or a cached start", idle, 55, "MiB"},
		{"Start to ready, plugins cached", median(starts[1:]), 0.5, "s"},
	}, nil
}
