package policy

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"strconv"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	// maxWhole is the last of the integers that a float64 tells from their neighbours.
	maxWhole = 1<<53 - 1

	// maxNumberLength bounds a number's spelling. Parsers disagree about much
	// longer ones, where a huge exponent can cancel a run of zeros.
	maxNumberLength = 512

	readableNumber = "a number within the range of a 64-bit float and of at most 512 characters"
)

// number is a JSON number as servers read it: exact if it is spelled as an
// integer, and the nearest float64 if it has a fraction or an exponent.
type number struct {
	float    float64
	spelling rawjson.Value
}

func readNumber(v rawjson.Value) (n number, ok bool) {
	if v.Kind() != rawjson.Number || len(v) > maxNumberLength {
		return number{}, false
	}
	float, err := strconv.ParseFloat(string(v), 64)
	return number{float, v}, err == nil
}

// compare needs more than floats only for a tie between large numbers, since
// rounding never reverses an order.
func (n number) compare(other number) int {
	if n.float != other.float || math.Abs(n.float) <= maxWhole {
		return cmp.Compare(n.float, other.float)
	}
	return n.integer().Cmp(other.integer())
}

// integer is the value of a number beyond maxWhole, where every float is whole.
func (n number) integer() *big.Int {
	if bytes.ContainsAny(n.spelling, ".eE") {
		whole, _ := big.NewFloat(n.float).Int(nil)
		return whole
	}
	whole, _ := new(big.Int).SetString(string(n.spelling), 10)
	return whole
}
