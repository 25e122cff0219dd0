package oauth

import (
	"golang.org/x/time/rate"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

const (
	writeBurst      = 100
	writesPerSecond = 1
	maxPacedGrants  = 4096
)

var errTooFast = refusal{"temporarily_unavailable", "this grant has had too many consents and refreshes; send the same request again in a second"}

// mayWrite counts a consent or a refresh, each of which costs a durable write.
func (s *Server) mayWrite(grant *grant.Grant) bool {
	limiter := rate.NewLimiter(writesPerSecond, writeBurst)
	if known, ok, _ := s.writes.PeekOrAdd(grant.ID, limiter); ok {
		limiter = known
	}
	return limiter.AllowN(s.Now(), 1)
}
