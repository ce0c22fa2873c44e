package py

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	yamlInt   = regexp.MustCompile(`^[-+]?(?:0b[01_]+|0[0-7_]+|0|[1-9][0-9_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(?::[0-5]?[0-9])+)$`)
	yamlFloat = regexp.MustCompile(`^(?:[-+]?[0-9][0-9_]*\.[0-9_]*(?:[eE][-+][0-9]+)?|\.[0-9][0-9_]*(?:[eE][-+][0-9]+)?|[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*)$`)
)

// YAMLScalar resolves an unquoted scalar by the rules of YAML 1.1 as PyYAML has them.
// Dates, and integers beyond 64 bits, stay text.
func YAMLScalar(s string) any {
	switch s {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return math.Inf(1)
	case "-.inf", "-.Inf", "-.INF":
		return math.Inf(-1)
	case ".nan", ".NaN", ".NAN":
		return math.NaN()
	}
	if !strings.Contains("0123456789+-.", s[:1]) || strings.Count(s, ".") > 1 {
		return s
	}
	isInt := yamlInt.MatchString(s)
	if !isInt && !yamlFloat.MatchString(s) {
		return s
	}
	plain := strings.ReplaceAll(s, "_", "")
	if strings.Contains(s, ":") {
		f := sexagesimal(plain)
		switch {
		case !isInt:
			return f
		case math.Abs(f) < 1<<53:
			return int(f)
		}
		return s
	}
	if !isInt {
		f, _ := strconv.ParseFloat(plain, 64) // out of range is infinite, as in Python
		return f
	}
	if n, err := strconv.ParseInt(plain, 0, 64); err == nil {
		return int(n)
	}
	return s
}

func sexagesimal(s string) (total float64) {
	for part := range strings.SplitSeq(strings.TrimLeft(s, "+-"), ":") {
		f, _ := strconv.ParseFloat(part, 64)
		total = total*60 + f
	}
	if s[0] == '-' {
		return -total
	}
	return total
}
