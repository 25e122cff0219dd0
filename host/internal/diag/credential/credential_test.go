package credential

import (
	"math/rand/v2"
	"strings"
	"testing"
)

var body = strings.Repeat("a1B2", 9)

// In each text, what stands between « and » must be masked, and nothing else.
var samples = []string{
	`args.url must match "^https:", but it is "postgres://admin:«pw-example»@db/x".`,
	`mysql://root:«p/a@s:s#w?d»@db:3306/x and redis://:«pw»@cache`,
	`"postgres:\/\/admin:«pw»@db"`, `amqp://me:«two words»@mq/ is refused`, `postgres://me:«123/abc»@db`,
	`but it is "postgres://admin:«pw-exa»….`, `postgres://admin:«p@ss»…`, `postgres://admin:«1234»…`, `postgres://admin:«pw-exa»`,
	`https://«ghp_` + body + `»:«x-oauth»@example.test/r`,
	`jdbc:mysql://db:3306/x?user=me&password=«a&b»&ssl=true`, `Server=db;Password=«two words»;User Id=me`, `Pwd=«{a;b}»;x=1`,
	`"me:«p@ss»@tcp(db)/x"`, `jdbc:oracle:thin:scott/«tiger»@db`,
	`curl -H "Authorization: Bearer «abc»" x`, `authorization: Basic «dTpw»`, "Authorization: «Digest a=\"b\", c=d»\nHost: x", `sent Bearer «abcd1234efgh»`,
	`PGPASSWORD=«x» psql`, `aws_secret_access_key = «a/b+c»`, `export API_KEY='«a b»'`, `run --password «x» --verbose`, `X-Api-Key: «abcd1234»`, `password: «hunter»`,
	`{"apiKey":"«a\"b»","n":1}`, `"{\"password\": \"«a\\\"b»\",\"n\":1}"`, `{"secret": «["a","b"]»}`, `{"token":"«abc…»`, `{"password": «1234» }`,
	"a «-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----» b", `"«-----BEGIN PRIVATE KEY-----\nMIIE…»`,
	`it is «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln».`, `«eyJhbGciOiJIUzI1NiJ9.eyJz»…`,
	`«toolgate_` + strings.Repeat("0f", 32) + `»`, `«toolgate_admin_0f0f0f»…`, `«toolgate_access1.` + body + `.mac» x`,
	`x\n«AKIA` + `ABCDEFGH12345678» y`, "\x1b[K«sk-" + body + "» y", `"«ghp_a1B2c»…`, `«ghp_a1B2c3D4e5»`,
	// The gateway's own sentences, and other text without a credential.
	`This call to get_token is not allowed: args.key must be at most 3, but it is 4.`,
	`args.command holds what looks like a GitHub token. Send the call without credentials.`,
	`send a grant's token as Authorization: Bearer TOKEN`, `invalid token: expired`, `open /data/audit.key: permission denied`,
	`Post "http://127.0.0.1:8080/mcp": dial tcp 127.0.0.1:8080: connect: connection refused`, `http://[::1]:80/a@b`, `http://db:5432/x`,
	`https://example.test:8443/@scope/name`, `file:///C:/a@b`, `"docker://alpine:latest" is not allowed`, `mailto:a@example.test`,
	`npm_install`, `toolgate_decisions_total`, `task-` + body, `max_tokens=5 monkey=1 key == 3`, `-----BEGIN CERTIFICATE-----`,
}

var unmark = strings.NewReplacer("«", "", "»", "")

func TestMask(t *testing.T) {
	for _, sample := range samples {
		var want string
		for part := range strings.SplitSeq(sample, "»") {
			if plain, _, secret := strings.Cut(part, "«"); secret {
				part = plain + marker
			}
			want += part
		}
		if got := Mask(unmark.Replace(sample)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestEveryTokenFormIsMaskedWhereverItIsCut(t *testing.T) {
	for _, form := range tokens {
		for prefix := range strings.FieldsSeq(form.prefixes) {
			secret := prefix + strings.Repeat("A1", form.length)[:form.length]
			for cut := len(prefix) + 4; cut <= len(secret); cut++ {
				if got := Mask(`it is "` + secret[:cut] + ellipsis); got != `it is "`+marker+ellipsis {
					t.Fatalf("%s became %s", secret[:cut], got)
				}
			}
		}
	}
}

func TestMaskTakesAnyMixOfFragments(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		var text string
		for range 3 {
			sample := unmark.Replace(samples[random.IntN(len(samples))])
			sample = sample[random.IntN(len(sample)):]
			text += sample[:random.IntN(len(sample)+1)]
		}
		if got := Mask(text); got != text && !strings.Contains(got, marker) {
			t.Fatalf("%q became %q", text, got)
		}
	}
}

func TestPlainTextCostsNoAllocation(t *testing.T) {
	const text = `This call to run is not allowed: args.cpu must be at most 2, but it is 4.`
	if n := testing.AllocsPerRun(10, func() { Mask(text) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestIsName(t *testing.T) {
	for want, names := range map[bool]string{
		true:  "token GITHUB_TOKEN x-api-key apiKey APIKey s3Key db.password clientSecret Proxy-Authorization myTOKEN",
		false: "monkey MONKEY Monkey tokens max_tokens key_id keyboard secretName PATH",
	} {
		for name := range strings.FieldsSeq(names) {
			if IsName(name) != want {
				t.Errorf("IsName(%q) = %v", name, !want)
			}
		}
	}
}

// The rate must not fall with the size.
func BenchmarkMask(b *testing.B) {
	for _, unit := range []string{"plain words ", "a://b:", "a://b:1 ", "key:", "=", `\`, "sk-", "-----BEGIN ", "@tcp(", " --", "oracle:", "key=&", `key:\`, "a://b:c=d", "Bearer "} {
		for name, size := range map[string]int{"64KiB": 64 << 10, "1MiB": 1 << 20} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(unit+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					Mask(text)
				}
			})
		}
	}
}
