package diag

import (
	"cmp"
	"slices"
	"strings"
)

// Blanker replaces each of the secrets in one pass, so that a text cannot be made
// to grow on itself. The longest goes first, or one that starts it would leave its end.
func Blanker(secrets []string) *strings.Replacer {
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(secrets), longestFirst) {
		pairs = append(pairs, secret, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}
