package audit

const maxRunning = 1 << 16

// running is the allowed calls that still await their outcome. A segment's header
// says how far back they reach, which tells Find when to stop looking for one.
type running struct {
	calls     map[id]struct{}
	untracked int64 // the stamp of the first call for which there was no room, or zero
}

func (r *running) add(call id) {
	if len(r.calls) < maxRunning {
		r.calls[call] = struct{}{}
	} else if r.untracked == 0 {
		r.untracked, _ = stampOf(call[:])
	}
}

func (r *running) remove(call string) {
	var key id
	copy(key[:], call)
	delete(r.calls, key)
}

// settled is a stamp before which no decision will get an outcome any more.
func (r *running) settled(latest int64) int64 {
	if r.untracked > 0 {
		latest = r.untracked
	}
	for call := range r.calls {
		stamp, _ := stampOf(call[:])
		latest = min(latest, stamp)
	}
	return latest
}
