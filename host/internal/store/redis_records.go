package store

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	// contendFor is how long an update keeps trying while other replicas get in first.
	contendFor = 5 * time.Second
	// leaseFor is how long a replica that dies with a space's lease delays the others.
	leaseFor = 500 * time.Millisecond
)

var errContended = errors.New("store: too many changes at once; try again")

// A space is a hash of values, a sorted set of their keys, and a version. Versions
// are random, so that one never comes back after the server has lost data.
const (
	versionScript = `return redis.call('GET', KEYS[3]) or '0'`

	// readScript gives the version, then each key and value in a range.
	readScript = `
local found = {redis.call('GET', KEYS[3]) or '0'}
for _, key in ipairs(redis.call('ZRANGEBYLEX', KEYS[2], '[' .. ARGV[1], '(' .. ARGV[2], 'LIMIT', 0, ARGV[3])) do
	found[#found + 1] = key
	found[#found + 1] = redis.call('HGET', KEYS[1], key)
end
return found`

	// leaseScript takes or renews a lease for ARGV[2] milliseconds, unless another holds it.
	leaseScript = `
if (redis.call('GET', KEYS[4]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[4], ARGV[1], 'PX', ARGV[2])
return 1`

	releaseScript = `
if redis.call('GET', KEYS[4]) == ARGV[1] then redis.call('DEL', KEYS[4]) end
return 1`

	// commitScript takes the version that was read, if any, the next version, the
	// update's name for a lease, and an operation, key and value for each write.
	commitScript = `
if redis.call('EXISTS', KEYS[5]) == 1 then return 1 end
if (redis.call('GET', KEYS[4]) or ARGV[3]) ~= ARGV[3] then return 0 end
if ARGV[1] ~= '' and ARGV[1] ~= (redis.call('GET', KEYS[3]) or '0') then return 0 end
redis.call('SET', KEYS[3], ARGV[2])
for i = 4, #ARGV, 3 do
	if ARGV[i] == 'put' then
		redis.call('HSET', KEYS[1], ARGV[i + 1], ARGV[i + 2])
		redis.call('ZADD', KEYS[2], 0, ARGV[i + 1])
	else
		redis.call('HDEL', KEYS[1], ARGV[i + 1])
		redis.call('ZREM', KEYS[2], ARGV[i + 1])
	end
end
redis.call('SET', KEYS[5], 1, 'EX', 60)
return 1`
)

func (r *Redis) keys(space string) []string {
	return []string{r.Prefix + "values:" + space, r.Prefix + "keys:" + space, r.Prefix + "version:" + space, r.Prefix + "lease:" + space}
}

func (r *Redis) view(ctx context.Context, space string) reader {
	return &redisReader{ctx: ctx, Redis: r, keys: r.keys(space)}
}

// scrub can do nothing: the server rewrites its own files when it sees fit.
func (r *Redis) scrub(context.Context) error { return nil }

func (r *Redis) version(ctx context.Context, space string) (int64, error) {
	result, err := r.Run(ctx, versionScript, r.keys(space), nil)
	if err != nil {
		return 0, err
	}
	return result.AsInt64()
}

// update is optimistic: a change runs again if its space was
// written meanwhile. It then takes a short lease, which holds back the commits of
// other replicas, or one that writes without pause would win every time. Only the
// version decides whether a commit is right, so a lease may lapse at any moment.
func (r *Redis) update(ctx context.Context, space string, change func(Tx) error) error {
	keys, holder := r.keys(space), cryptorand.Text()
	if outdated, err := r.attempt(ctx, keys, holder, change); !outdated {
		return err
	}
	// A lease that cannot be released lapses.
	defer func() { _, _ = r.Run(context.WithoutCancel(ctx), releaseScript, keys, []string{holder}) }()
	for deadline := time.Now().Add(contendFor); time.Now().Before(deadline); {
		result, err := r.Run(ctx, leaseScript, keys, []string{holder, decimal(leaseFor.Milliseconds())})
		if err != nil {
			return err
		}
		if held, _ := result.AsBool(); !held {
			time.Sleep(rand.N(2 * time.Millisecond))
		} else if outdated, err := r.attempt(ctx, keys, holder, change); !outdated {
			return err
		}
	}
	return errContended
}

// attempt runs change once and commits it, unless another replica gets in first.
func (r *Redis) attempt(ctx context.Context, keys []string, holder string, change func(Tx) error) (outdated bool, _ error) {
	read := &redisReader{ctx: ctx, Redis: r, keys: keys, isolated: true}
	tx := &buffered{read, memory{}}
	if err := change(Tx{tx}); err != nil || read.outdated || len(tx.writes) == 0 {
		return read.outdated, err
	}
	args := []string{read.version, decimal(1 + rand.Int64N(math.MaxInt64)), holder}
	for key, value := range tx.writes {
		if value == nil {
			args = append(args, "delete", key, "")
		} else {
			args = append(args, "put", key, string(value))
		}
	}
	result, err := r.Run(ctx, commitScript, append(keys, r.NewReceipt()), args)
	if err != nil {
		return false, err
	}
	committed, err := result.AsBool()
	return err == nil && !committed, failure(err)
}

type redisReader struct {
	ctx      context.Context
	Redis    *Redis
	keys     []string
	isolated bool   // every read must see the same version
	version  string // at the first read
	outdated bool   // the space has changed since
}

func (r *redisReader) Get(key string) ([]byte, error) {
	found, err := r.Range(key, key+"\x00", 1)
	return found[key], err
}

func (r *redisReader) Range(from, before string, limit int) (map[string][]byte, error) {
	result, err := r.Redis.Run(r.ctx, readScript, r.keys, []string{from, before, strconv.Itoa(limit)})
	if err != nil {
		return nil, err
	}
	reply, err := result.AsStrSlice()
	if err != nil {
		return nil, failure(err)
	}
	if r.isolated && r.version != "" && r.version != reply[0] {
		r.outdated = true
		return nil, errContended
	}
	r.version = reply[0]
	found := make(map[string][]byte, len(reply)/2)
	for i := 1; i+1 < len(reply); i += 2 {
		found[reply[i]] = []byte(reply[i+1])
	}
	return found, nil
}
