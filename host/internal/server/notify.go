package server

import (
	"net"
	"os"
	"time"
)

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
