package limit

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

func openCounters(t testing.TB, dir string, now func() time.Time) *local {
	c := must(openLocal(dir, now))
	t.Cleanup(func() { c.Close() })
	return c
}

func TestScratchCounters(t *testing.T) { counterContract(t, math.MaxInt64, Scratch) }

func TestEmbeddedCounters(t *testing.T) {
	counterContract(t, math.MaxInt64, func(now func() time.Time) Counters { return openCounters(t, t.TempDir(), now) })
}

func TestRestartKeepsChargesWhateverTheClock(t *testing.T) {
	var clock fakeClock
	dir, one := t.TempDir(), perMinute("a", 5, 1)
	c := openCounters(t, dir, clock.now)
	reserve(t, c, one)
	r, _, _ := c.Reserve(t.Context(), []Charge{one})
	check(t, c.Refund(t.Context(), r))
	for _, step := range []struct {
		jump time.Duration
		want int64
	}{{0, 1}, {-time.Hour, 1}, {time.Hour, 1}, {62 * time.Second, 0}} {
		check(t, c.Close())
		clock.advance(step.jump)
		c = openCounters(t, dir, clock.now)
		equal(t, used(t, c, one), step.want)
	}
}

func TestSecondGatewayIsRefused(t *testing.T) {
	cfg := &config.Config{DataDir: t.TempDir()}
	openState(t, cfg)
	_, err := OpenState(cfg)
	refused(t, err, "another gateway")
}

func TestTornTailIsDroppedAndOtherDamageRefused(t *testing.T) {
	dir, one := t.TempDir(), perMinute("a", 5, 1)
	path := filepath.Join(dir, journalFile)
	c := openCounters(t, dir, time.Now)
	reserve(t, c, one)
	reserve(t, c, one)
	check(t, c.Close())
	whole := must(os.ReadFile(path))
	for cut := 1; cut <= recordSize+entrySize; cut++ {
		check(t, os.WriteFile(path, append(whole[:len(whole)-cut:len(whole)-cut], make([]byte, cut%2*99)...), 0o600))
		c = openCounters(t, dir, time.Now)
		equal(t, used(t, c, one), int64(1))
		check(t, c.Close())
	}
	for offset, want := range map[int]string{0: "damaged", headerSize + 9: "damaged", len(journalMagic): "newer toolgate"} {
		whole[offset]++
		check(t, os.WriteFile(path, whole, 0o600))
		_, err := openLocal(dir, time.Now)
		refused(t, err, want)
		whole[offset]--
	}
}

func TestFailedWriteRefusesThenRecovers(t *testing.T) {
	dir, one := t.TempDir(), perMinute("a", 5, 1)
	c := openCounters(t, dir, time.Now)
	reserve(t, c, one)
	obstacle := filepath.Join(dir, journalFile+".next")
	check(t, os.Mkdir(obstacle, 0o700))
	check(t, c.journal.file.Close())
	for range 2 {
		_, _, err := c.Reserve(t.Context(), []Charge{one})
		refused(t, err, "cannot write")
		_, err = c.Check(t.Context(), []Charge{one})
		refused(t, err, "cannot write")
		c.maintain()
		equal(t, c.Err() != nil, true)
	}
	check(t, os.Remove(obstacle))
	c.maintain()
	reserve(t, c, one)
	check(t, c.Close())
	equal(t, used(t, openCounters(t, dir, time.Now), one), int64(2))
}

func TestJournalAndMemoryStayBounded(t *testing.T) {
	var clock fakeClock
	dir, one := t.TempDir(), perMinute("a", math.MaxInt64, 1)
	c := openCounters(t, dir, clock.now)
	for range 100_000 {
		clock.advance(time.Millisecond)
		reserve(t, c, one)
	}
	c.maintain()
	want := used(t, c, one)
	check(t, c.Close())
	equal(t, len(c.live[one.id()].buckets) <= slicesPerWindow+2, true)
	equal(t, must(os.Stat(c.journal.path)).Size() < journalSlack/2, true)
	equal(t, used(t, openCounters(t, dir, clock.now), one), want)
}

func TestMintedKeysCannotCrowdOutOthers(t *testing.T) {
	var clock fakeClock
	c := newLocal(clock.now)
	c.room, c.share = 4, 1
	mintingIsBounded(t, c, &clock)
	equal(t, len(c.live), 1)
	equal(t, []error{mint(t, c, "", "x"), mint(t, c, "", "y"), mint(t, c, "", "z"), mint(t, c, "", "w")}, []error{nil, nil, nil, ErrTooManyCounters})
}

func mint(t *testing.T, c Counters, minter, key string) error {
	charges := []Charge{{Key: key, Window: time.Minute, Max: 9, Amount: 1, Minter: minter}}
	_, foretold := c.Check(t.Context(), charges)
	_, _, err := c.Reserve(t.Context(), charges)
	equal(t, foretold, err)
	return err
}

// mintingIsBounded takes counters with room for two minted ones, one for each minter.
func mintingIsBounded(t *testing.T, c Counters, clock *fakeClock) {
	equal(t, []error{mint(t, c, "alice", "a"), mint(t, c, "alice", "b"), mint(t, c, "alice", "a")}, []error{nil, ErrTooManyCounters, nil})
	equal(t, []error{mint(t, c, "bob", "c"), mint(t, c, "carol", "d")}, []error{nil, ErrTooManyCounters})
	clock.advance(2 * time.Minute)
	check(t, mint(t, c, "alice", "b"))
}

// The test runs itself as a child that reports each charge until it is killed.
func TestKillLosesNoCharge(t *testing.T) {
	const variable = "TOOLGATE_TEST_COUNTERS"
	one := Charge{Key: "a", Window: time.Hour, Max: math.MaxInt64, Amount: 1}
	if dir := os.Getenv(variable); dir != "" {
		for c := openCounters(t, dir, time.Now); reserve(t, c, one) == nil; {
			fmt.Println("charged")
		}
	}
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKillLosesNoCharge$")
	child.Env = append(os.Environ(), variable+"="+dir)
	lines := bufio.NewScanner(must(child.StdoutPipe()))
	check(t, child.Start())
	var reported int64
	for lines.Scan() {
		if reported++; reported == 5000 {
			check(t, child.Process.Kill())
		}
	}
	refused(t, child.Wait(), "killed")
	if got := used(t, openCounters(t, dir, time.Now), one); got < reported || got > reported+1 {
		t.Fatalf("%d charges were reported and %d kept", reported, got)
	}
}

func BenchmarkReserve(b *testing.B) {
	charges := []Charge{perMinute("grant/abcdefghijklmnopqrstuvwxyz/install_rate", math.MaxInt64, 1)}
	for name, c := range map[string]Counters{"scratch": Scratch(time.Now), "journal": openCounters(b, b.TempDir(), time.Now)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, _, err := c.Reserve(b.Context(), charges); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
