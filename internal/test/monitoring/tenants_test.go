package monitoring

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTenantsExample(t *testing.T) {
	t.Parallel()
	output := start(t, nil, build(t, "tenants")).finish(t)
	sums := func(pattern string) map[string]int {
		byTenant := map[string]int{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(output, -1) {
			n, _ := strconv.Atoi(match[2])
			byTenant[match[1]] += n
		}
		return byTenant
	}
	assert.Equal(t, map[string]int{"big": 400, "small": 5, "tiny": 2}, sums(`Mail to (\w+): (\d+)`))
	ahead := sums(`(\w+) was done after (\d+) of big's 400`)
	assert.Len(t, ahead, 2)
	assert.Less(t, max(ahead["small"], ahead["tiny"]), 200)
	assert.Contains(t, output, "429: /big/7 waits for 1s")
}
