package plugin

import (
	"bytes"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/fair"
	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

func TestEveryCallStartsFromConfigure(t *testing.T) {
	differs := func(value w.Code, want int) w.Code { return value + w.Const(want) + w.Sub + w.If(w.Unreachable) }
	const far = wasmPage + 5000
	configure := w.Hook("configure", w.Const(1)+w.Grow+w.Drop+w.Const(far)+w.Const(7)+w.Store8+w.Const(7)+w.SetGlobal(0)+w.Const64(0))
	clock := w.Func{Name: "clock_time_get", Params: w.I32 + w.I64 + w.I32, Results: w.I32}
	check := differs(w.Const(far)+w.Load8, 7) + differs(w.Const(9000)+w.Load8, 0) + differs(w.Global(0), 7) + differs("\x3f\x00", 2) +
		w.Const(1) + w.Const64(0) + w.Call(0, 200) + w.Drop + differs(w.Const(200)+"\x28\x00\x00", int(clockStep)) +
		w.Const(far) + w.Const(1) + w.Store8 + w.Const(9000) + w.Const(1) + w.Store8 + w.Const(1) + w.SetGlobal(0)
	eachEngine(t, func(t *testing.T, h *Host) {
		for _, last := range []w.Code{"", w.Const(1) + w.Grow + w.Drop} {
			m := w.Guest(allow, check+last, clock, configure)
			m.Globals = 1
			p := load(t, h, specOf(m))
			var callers sync.WaitGroup
			for range 12 {
				callers.Go(func() {
					for range 20 {
						if v, err := p.Check(t.Context(), &Input{}); v.Decision != Allow {
							t.Error(err)
						}
					}
				})
			}
			callers.Wait()
		}
	})
}

// Writes come from other threads, and from the kernel, which the faults of the caller's thread would not show.
func TestWritesOfAnyOriginAreRestored(t *testing.T) {
	eachEngine(t, func(t *testing.T, h *Host) {
		m := w.Guest(allow, "")
		m.Pages = 8
		p := load(t, h, specOf(m))
		memory := p.pool.idle[0].memory.bytes()
		want := bytes.Clone(memory)
		source, err := os.Open(os.Args[0])
		if err != nil {
			t.Fatal(err)
		}
		defer source.Close()
		for at := 0; at < len(memory); at += 4096 {
			mustAllow(t, p, &Input{}) // so that there is a reading to go stale
			var writer sync.WaitGroup
			writer.Go(func() {
				if _, err := source.ReadAt(memory[at+100:][:4], 0); err != nil {
					t.Error(err)
				}
			})
			writer.Wait()
			if mustAllow(t, p, &Input{}); !bytes.Equal(memory, want) {
				t.Fatalf("a write at %d outlived a call", at+100)
			}
		}
	})
}

func TestDirtyPagesRestoreLikeAFullCopy(t *testing.T) {
	pages := newHost(t, Options{}).pages
	if pages == nil {
		t.Skip("there is no usable page map here")
	}
	random := rand.New(rand.NewPCG(1, 2))
	original := make([]byte, 32*wasmPage)
	for range 20 {
		original[random.IntN(len(original))] = 9
	}
	images := []memoryImage{pages.capture(original), copiedImage(bytes.Clone(original))}
	if _, copied := images[0].(copiedImage); copied {
		t.Fatal("the page map is not used")
	}
	for _, image := range images {
		mapped, err := mapAnonymous(len(original))
		if err != nil {
			t.Fatal(err)
		}
		m := &linearMemory{mapped: mapped, size: len(original)}
		if err := image.install(m); err != nil {
			t.Fatal(err)
		}
		for round := range 100 {
			for range random.IntN(8) {
				copy(mapped[random.IntN(len(mapped)):], bytes.Repeat([]byte{1}, random.IntN(9000)))
			}
			if image.restore(m); !bytes.Equal(m.bytes(), original) {
				t.Fatalf("%T differs from the image in round %d", image, round)
			}
		}
		unmap(mapped)
		image.free()
	}
}

func TestIdleInstancesAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := load(t, newHost(t, Options{}), specOf(w.Guest(allow, ""))).pool
		for range 3 {
			in, err := p.build()
			if err != nil {
				t.Fatal(err)
			}
			p.put(in)
		}
		time.Sleep(2*idleLife + time.Second)
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.idle) != 1 {
			t.Errorf("%d idle instances, want 1", len(p.idle))
		}
	})
}

func TestWaitingForASeatIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{host: &Host{instances: 1}, semaphore: fair.New(1)}
		p.semaphore.Take(t.Context(), "a", time.Time{})
		for _, grant := range []string{"a", "b"} {
			wantError(t, p.use(t.Context(), grant, nil), "bounds.plugin_instances is 1")
		}
	})
}
