package handle

import (
	"cmp"
	"math/big"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// total is what the stored handles of one kind add up to in one scope. It has
// every weight, capped or not, so that a cap which is added later holds at once.
type total struct {
	Format  int                 `json:"format"`
	Count   int64               `json:"count"`
	Weights map[string]*big.Int `json:"weights"` // without a cap, a sum can pass 64 bits
}

var totals = store.Codec[total]{Noun: "total of handles", Newest: format, FormatOf: func(t *total) int { return t.Format }}

func (h *Handle) serverTotal() string { return h.kindKey(totalPrefix) + "server" }

func (h *Handle) grantTotal() string { return h.kindKey(totalPrefix) + "grant/" + h.GrantID }

func readTotal(tx store.Tx, key string) (*total, error) {
	t, err := totals.Decode(tx.Get(key))
	if t == nil {
		t = &total{Format: format}
	}
	if t.Weights == nil {
		t.Weights = map[string]*big.Int{}
	}
	return t, err
}

func (t *total) sum(weight string) *big.Int { return cmp.Or(t.Weights[weight], new(big.Int)) }

// atMost compares the sum of a weight or, for "", the count.
func (t *total) atMost(weight string, most int64) bool {
	if weight == "" {
		return t.Count <= most
	}
	return t.sum(weight).Cmp(big.NewInt(most)) <= 0
}

// add counts h once more for a sign of 1, and once less for -1.
func (t *total) add(h *Handle, sign int64) {
	t.Count += sign
	for name, weight := range h.Weights {
		t.Weights[name] = new(big.Int).Add(t.sum(name), big.NewInt(sign*weight))
		if t.Weights[name].Sign() == 0 {
			delete(t.Weights, name)
		}
	}
}

func addToTotals(tx store.Tx, h *Handle, sign int64) error {
	for _, key := range []string{h.serverTotal(), h.grantTotal()} {
		t, err := readTotal(tx, key)
		if err != nil {
			return err
		}
		if t.add(h, sign); t.Count == 0 {
			err = tx.Delete(key)
		} else {
			err = tx.Put(key, rawjson.Encode(t))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
