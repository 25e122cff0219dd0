package store

import (
	"context"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

// contendFor is how long an update keeps trying while others get in first.
const contendFor = 5 * time.Second

var errContended = errors.New("store: too many changes at once; try again")

// A space is a hash of values, a sorted set of their keys, and a version. Versions
// are random, so that one never comes back after the server has lost data.
const (
	versionScript = `return redis.call('GET', KEYS[3]) or '0'`

	// readScript gives the version, then each key and value in a range.
	readScript = `
local found = {redis.call('GET', KEYS[3]) or '0'}
for _, key in ipairs(redis.call('ZRANGEBYLEX', KEYS[2], '[' .. ARGV[1], '(' .. ARGV[2])) do
	found[#found + 1] = key
	found[#found + 1] = redis.call('HGET', KEYS[1], key)
end
return found`

	// commitScript takes the version that was read, if any, the next version, and
	// an operation, key and value for each write.
	commitScript = `
if redis.call('EXISTS', KEYS[4]) == 1 then return 1 end
if ARGV[1] ~= '' and ARGV[1] ~= (redis.call('GET', KEYS[3]) or '0') then return 0 end
redis.call('SET', KEYS[3], ARGV[2])
for i = 3, #ARGV, 3 do
	if ARGV[i] == 'put' then
		redis.call('HSET', KEYS[1], ARGV[i + 1], ARGV[i + 2])
		redis.call('ZADD', KEYS[2], 0, ARGV[i + 1])
	else
		redis.call('HDEL', KEYS[1], ARGV[i + 1])
		redis.call('ZREM', KEYS[2], ARGV[i + 1])
	end
end
redis.call('SET', KEYS[4], 1, 'EX', 60)
return 1`
)

// redisRecords updates optimistically: a change runs again if its space was
// written meanwhile. No lock is held in Redis, so a replica that dies blocks nobody.
type redisRecords struct {
	*redis
	turns sync.Map // space to *sync.Mutex, so that only replicas contend
}

func (r *redisRecords) keys(space string) []string {
	return []string{r.prefix + "values:" + space, r.prefix + "keys:" + space, r.prefix + "version:" + space}
}

func (r *redisRecords) view(ctx context.Context, space string) records { return r.begin(ctx, space) }

func (r *redisRecords) begin(ctx context.Context, space string) *redisTx {
	return &redisTx{ctx: ctx, redis: r.redis, keys: r.keys(space), writes: map[string][]byte{}}
}

// scrub can do nothing: the server rewrites its own files when it sees fit.
func (r *redisRecords) scrub(context.Context) error { return nil }

func (r *redisRecords) version(ctx context.Context, space string) (int64, error) {
	result, err := r.run(ctx, versionScript, r.keys(space), nil)
	if err != nil {
		return 0, err
	}
	return result.AsInt64()
}

func (r *redisRecords) update(ctx context.Context, space string, change func(Tx) error) error {
	deadline := time.Now().Add(contendFor)
	turn, _ := r.turns.LoadOrStore(space, &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	for time.Now().Before(deadline) {
		tx := r.begin(ctx, space)
		err := change(Tx{tx})
		if err == nil && !tx.outdated {
			err = tx.commit()
		}
		if !tx.outdated {
			return err
		}
		time.Sleep(rand.N(4 * time.Millisecond))
	}
	return errContended
}

// redisTx keeps its writes until commit.
type redisTx struct {
	ctx      context.Context
	redis    *redis
	keys     []string
	version  string            // at the first read
	outdated bool              // the space has changed since
	writes   map[string][]byte // nil for a deletion
}

func (tx *redisTx) put(key string, value []byte) error {
	tx.writes[key] = append([]byte{}, value...)
	return nil
}

func (tx *redisTx) delete(key string) error {
	tx.writes[key] = nil
	return nil
}

func (tx *redisTx) get(key string) ([]byte, error) {
	found, err := tx.between(key, key+"\x00")
	return found[key], err
}

func (tx *redisTx) between(from, before string) (map[string][]byte, error) {
	stored, err := tx.read(from, before)
	if err != nil {
		return nil, err
	}
	found := make(map[string][]byte, len(stored)/2)
	for i := 0; i+1 < len(stored); i += 2 {
		found[stored[i]] = []byte(stored[i+1])
	}
	for key, value := range tx.writes {
		if from <= key && key < before {
			found[key] = value
		}
	}
	maps.DeleteFunc(found, func(_ string, value []byte) bool { return value == nil })
	return found, nil
}

func (tx *redisTx) read(from, before string) ([]string, error) {
	result, err := tx.redis.run(tx.ctx, readScript, tx.keys, []string{from, before})
	if err != nil {
		return nil, err
	}
	reply, err := result.AsStrSlice()
	if err != nil {
		return nil, failure(err)
	}
	if tx.version != "" && tx.version != reply[0] {
		tx.outdated = true
		return nil, errContended
	}
	tx.version = reply[0]
	return reply[1:], nil
}

func (tx *redisTx) commit() error {
	if len(tx.writes) == 0 {
		return nil
	}
	args := []string{tx.version, strconv.FormatInt(1+rand.Int64N(math.MaxInt64), 10)}
	for key, value := range tx.writes {
		if value == nil {
			args = append(args, "delete", key, "")
		} else {
			args = append(args, "put", key, string(value))
		}
	}
	result, err := tx.redis.run(tx.ctx, commitScript, append(tx.keys, tx.redis.newReceipt()), args)
	if err != nil {
		return err
	}
	committed, err := result.AsInt64()
	tx.outdated = err == nil && committed == 0
	return failure(err)
}
