package audit

// The size bound is counted in parts. A segment holds one, and two are kept free
// for the pruner's draft and its reserve.
const (
	sizeParts  = 32
	watchFrom  = 16 // the pruner starts to count, so that it is ready in time
	pruneTo    = 26
	pruneFrom  = 28
	waitFrom   = 29 // decisions and outcomes wait for the pruner
	actsWaitAt = 30
)

func (l *Log) parts(n int64) int64 { return l.options.MaxSize / sizeParts * n }

// prunes reports whether this writer keeps the size bound. A brief one leaves that to the gateway.
func (l *Log) prunes() bool { return l.options.MaxSize > 0 && !l.options.Brief }

// The caller of each of these holds mu.

func (l *Log) size() int64 { return l.earlierSize + l.current.size }

// setEarlier lowers the allowance of a log that was opened past its bound, as it shrinks.
func (l *Log) setEarlier(segments []extent) {
	l.earlier, l.earlierSize = segments, 0
	for _, e := range segments {
		l.earlierSize += e.size
	}
	l.allowance = min(l.allowance, max(0, l.size()-l.parts(pruneFrom)))
	l.roomMade.Broadcast()
}

// need is the bytes that the pruner should free now.
func (l *Log) need() int64 {
	wanted, cramped := l.wanted, l.cramped
	l.wanted, l.cramped = 0, false
	if l.size()+wanted > l.parts(pruneFrom) {
		return l.earlierSize + min(l.current.size, l.segmentSize()) + wanted - l.parts(pruneTo)
	}
	if cramped && l.size() > l.parts(pruneTo) {
		return l.parts(pruneFrom - pruneTo)
	}
	return 0
}

// signal leaves a request for a worker, unless one is waiting already.
func signal(requests chan<- struct{}) {
	select {
	case requests <- struct{}{}:
	default:
	}
}

// awaitRoom holds a record back, with mu released, while writers are ahead of the pruner.
func (l *Log) awaitRoom(e *entry) error {
	limit := l.parts(waitFrom)
	if e.kind == typeAct {
		limit = l.parts(actsWaitAt)
	}
	for l.prunes() && !l.closed && l.size()+l.queued+e.size() > limit+l.allowance {
		l.wanted = max(l.wanted, e.size())
		signal(l.crowded)
		if l.pruneErr != nil {
			l.refused++
			return l.pruneErr
		}
		l.roomMade.Wait()
	}
	return nil
}

// stuck is why the log is full and stays so, if it does.
func (l *Log) stuck() error {
	if l.pruneErr != nil && l.size()+maxRecord > l.parts(waitFrom)+l.allowance {
		return l.pruneErr
	}
	return nil
}
