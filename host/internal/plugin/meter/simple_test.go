package meter

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCopySimpleAgreesWithInstruction(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	edges := []byte{0, 2, 3, 7, 8, 0x7f, 0x80, 0x81, 0xff}
	copied := 0
	for range 100_000 {
		code := make([]byte, 12)
		for i := range code {
			if code[i] = byte(random.Uint32()); i > 0 && random.IntN(4) > 0 {
				code[i] = edges[random.IntN(len(edges))]
			}
		}
		count, height := []int{0, 3, 200}[random.IntN(3)], 1+random.IntN(3)
		start := func() *body {
			return &body{rewriter: &rewriter{globals: count}, shape: shape{height: height}, r: &reader{data: code}, own: count, open: []block{{floor: 1}}}
		}
		fast, slow := start(), start()
		fast.copySimple()
		for slow.r.pos < fast.r.pos && slow.r.err == nil {
			slow.instruction()
		}
		if slow.r.err != nil || slow.r.pos != fast.r.pos || slow.shape != fast.shape || !bytes.Equal(slow.out, fast.out) {
			t.Fatalf("% x: copied % x with %+v; want % x with %+v, %v", code, fast.out, fast.shape, slow.out, slow.shape, slow.r.err)
		}
		copied += len(fast.out)
	}
	if copied == 0 {
		t.Error("nothing was copied")
	}
}
