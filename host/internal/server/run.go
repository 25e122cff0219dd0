package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

// Run serves until ctx ends, and then lets running calls finish, for as long as
// bounds.drain_timeout and forced allow.
func (s *Server) Run(ctx, forced context.Context) error {
	watching, stopWatching := context.WithCancel(ctx)
	go s.watch(watching)
	err := s.tend(ctx)
	stopWatching()
	s.notify("STOPPING=1")
	s.log.Info("stopping: running calls may finish", "within", s.Config().Bounds.DrainTimeout)
	s.draining.Store(true)
	s.gateway.Drain()
	drainErr := shutDown(forced, s.http, s.Config().Bounds.DrainTimeout)
	s.gateway.Abort()
	if drainErr != nil && shutDown(context.Background(), s.http, 2*time.Second) != nil { // time to tell the cancelled calls' clients
		s.http.Close()
	}
	s.endpoint.Wait()
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.note("gateway.stop", s.version, "")
	if err := s.flushRecords(context.Background(), time.Now().Add(badTokenInterval)); err != nil {
		s.log.Error("some acts or outcomes were not recorded", "error", err)
	}
	return errors.Join(err, s.close())
}

func (s *Server) flushRecords(ctx context.Context, now time.Time) error {
	s.recordBadTokens(s.badTokens.due(now)...)
	return errors.Join(s.acts.Flush(ctx), s.gate.Handles.Retry(ctx))
}

// tend does the gateway's chores until ctx ends or a listener fails.
func (s *Server) tend(ctx context.Context) error {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	var failure string // each is logged once, however often it recurs
	for {
		s.announceReady()
		select {
		case <-ctx.Done():
			return nil
		case err := <-s.failed:
			return fmt.Errorf("the listener failed: %w", err)
		case now := <-ticker.C:
			s.heap.restIfIdle(now)
			s.gateway.EndGrants() // an expiry is no change in the store
			s.logFaults()
			err := errors.Join(s.control.Repair(), s.flushRecords(ctx, now), s.gate.Approvals.Sweep(ctx))
			if text := fmt.Sprint(err); text != failure {
				if failure = text; err != nil && ctx.Err() == nil {
					s.log.Error("a chore failed, and will be tried again", "error", err)
				}
			}
		}
	}
}

func shutDown(ctx context.Context, server *http.Server, within time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	return server.Shutdown(ctx)
}

// announceReady tells the service manager, once, that /readyz passes.
func (s *Server) announceReady() {
	if !s.announced && s.unready() == "" {
		s.announced = true
		s.notify("READY=1")
	}
}

// notify sends a state to systemd, if that started the gateway. Upstream
// processes do not inherit NOTIFY_SOCKET, so they are not told where to send one.
func (s *Server) notify(state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	if err := sendDatagram(socket, state); err != nil {
		s.log.Warn("the service manager was not notified", "state", state, "error", err)
	}
}

func sendDatagram(socket, text string) error {
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetWriteDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	_, err = conn.Write([]byte(text))
	return err
}
