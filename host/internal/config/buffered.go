package config

import "github.com/toolgate-mcp/toolgate/host/internal/diag"

// DefaultBuffered is bounds.buffered where the file does not set it. One grant's half
// of it must hold the largest request beside the largest reply.
func (b *Bounds) DefaultBuffered() int64 {
	return max(256*mib, 4*b.RequestSize, 4*b.ResponseSize)
}

// CheckBuffered warns of a budget that refuses messages which the other bounds allow.
func (c *Config) CheckBuffered() (problems diag.Problems) {
	if need := 2 * (c.Bounds.RequestSize + c.Bounds.ResponseSize); c.Bounds.Buffered < need {
		problems.Warn(c.Position("bounds", "buffered"),
			"one grant may hold half of bounds.buffered, which is less than request_size and response_size together, so the largest calls will fail; raise it to %dMiB, or lower those", (need+mib-1)/mib)
	}
	return problems
}
