package store

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	redisFormat = 1
	// redisTimeout leaves time to deny a call within two seconds.
	redisTimeout = 1500 * time.Millisecond
	redisSends   = 3
	probeEvery   = 250 * time.Millisecond
)

// formatScript writes, so that a server which is full or read-only fails it.
const formatScript = `
local format = redis.call('GET', KEYS[1]) or ARGV[1]
redis.call('SET', KEYS[1], format)
return tonumber(format)`

// Redis is a connection to Redis or Valkey. After a failure it refuses at once
// until a probe succeeds, so that only the first callers wait for a timeout.
type Redis struct {
	client  valkey.Client
	address string
	Prefix  string   // of every key
	scripts sync.Map // source to *valkey.Lua
	fault   atomic.Pointer[error]
	stop    context.CancelFunc
	probing sync.WaitGroup
}

// OpenConfigured opens the store that cfg names, once its ${VAR}s are expanded.
func OpenConfigured(cfg *config.Config) (*Store, error) {
	if cfg.Store == nil {
		return Open(cfg.DataDir)
	}
	r, err := dialRedis(cfg.Store)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store: %w; check [store] in %s", err, cfg.Path)
	}
	return &Store{backend: r, shared: r}, nil
}

func dialRedis(settings *config.Store) (*Redis, error) {
	options, err := redisOptions(settings)
	if err != nil {
		return nil, err
	}
	r := &Redis{address: options.InitAddress[0], Prefix: settings.KeyPrefix}
	if r.client, err = valkey.NewClient(options); err == nil {
		err = r.checkFormat()
	}
	if err != nil {
		if r.client != nil {
			r.client.Close()
		}
		return nil, fmt.Errorf("%s: %w", r.address, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	r.probing.Go(func() { r.probe(ctx) })
	return r, nil
}

func redisOptions(settings *config.Store) (valkey.ClientOption, error) {
	options, err := valkey.ParseURL(settings.URL)
	if err != nil {
		return options, errors.New("store.url is not a Redis URL") // err would quote the password
	}
	options.ForceSingleClient, options.DisableCache, options.DisableRetry = true, true, true
	// One pipelined connection, which pings notice when it has gone silent.
	options.AlwaysPipelining, options.PipelineMultiplex, options.RingScaleEachConn = true, -1, 12
	options.Dialer, options.ConnWriteTimeout = net.Dialer{Timeout: redisTimeout, KeepAlive: time.Second}, redisTimeout
	if settings.CAFile == "" || options.TLSConfig == nil {
		return options, nil
	}
	roots, err := os.ReadFile(settings.CAFile)
	if err != nil {
		return options, err
	}
	options.TLSConfig.RootCAs = x509.NewCertPool()
	if !options.TLSConfig.RootCAs.AppendCertsFromPEM(roots) {
		return options, fmt.Errorf("%s holds no PEM certificate", settings.CAFile)
	}
	return options, nil
}

func (r *Redis) close() error {
	r.stop()
	r.client.Close()
	r.probing.Wait()
	return nil
}

func (r *Redis) checkFormat() error {
	format, err := r.send(formatScript, []string{r.Prefix + "format"}, []string{strconv.Itoa(redisFormat)}).AsInt64()
	if err == nil && format != redisFormat {
		return NewerFormat(int(format), redisFormat)
	}
	return err
}

func (r *Redis) probe(ctx context.Context) {
	ticks := time.Tick(probeEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if r.err() != nil && r.checkFormat() == nil {
				r.fault.Store(nil)
			}
		}
	}
}

func (r *Redis) err() error {
	if fault := r.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// Run runs a script that is safe to send twice. Once sent, it is awaited even if
// ctx ends, so that the caller learns what was written.
func (r *Redis) Run(ctx context.Context, script string, keys, args []string) (valkey.ValkeyResult, error) {
	if err := ctx.Err(); err != nil {
		return valkey.ValkeyResult{}, failure(err)
	}
	if err := r.err(); err != nil {
		return valkey.ValkeyResult{}, err
	}
	result := r.send(script, keys, args)
	if err := result.Error(); err != nil {
		err = fmt.Errorf("store: %s: %w", r.address, err)
		r.fault.Store(&err)
		return result, err
	}
	return result, nil
}

// send tries again when the connection breaks, whether or not the script has run.
func (r *Redis) send(script string, keys, args []string) (result valkey.ValkeyResult) {
	ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
	defer cancel()
	lua, known := r.scripts.Load(script)
	if !known {
		lua, _ = r.scripts.LoadOrStore(script, valkey.NewLuaScript(script))
	}
	for range redisSends {
		result = lua.(*valkey.Lua).Exec(ctx, r.client, keys, args)
		if result.NonValkeyError() == nil || ctx.Err() != nil {
			break
		}
	}
	return result
}

// NewReceipt names a key that a script sets when it writes, and by which it knows
// a second sending of the same request. Scripts keep one for a minute.
func (r *Redis) NewReceipt() string { return r.Prefix + "receipt:" + rand.Text() }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
