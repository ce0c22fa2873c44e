package cli

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/upgradeplan"
	"github.com/spray/spray/playbooks/backups"
)

// filled returns a value of that type in which no field is empty.
func filled(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	switch t.Kind() {
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(2_000_000)
	case reflect.Slice:
		v.Set(reflect.Append(v, filled(t.Elem())))
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(filled(t.Key()), filled(t.Elem()))
	case reflect.Struct:
		for i := range t.NumField() {
			if v.Field(i).CanSet() {
				v.Field(i).Set(filled(t.Field(i).Type))
			}
		}
	}
	return v
}

func TestTheSchemaDescribesEveryFieldOfEveryEvent(t *testing.T) {
	file := fromRoot(t, "docs/events.schema.json")
	schema := testkit.Must(jsonschema.NewCompiler().Compile(file))
	var described struct {
		Definitions map[string]struct{ Properties map[string]json.RawMessage } `json:"$defs"`
	}
	testkit.Fails(t, json.Unmarshal([]byte(read(t, file)), &described))
	for _, c := range []struct {
		definition, event string
		of                reflect.Type
	}{
		{"step", "change", reflect.TypeFor[engine.Event]()}, {"recap", "recap", reflect.TypeFor[engine.Recap]()}, {"plan", "plan", reflect.TypeFor[upgradeplan.Plan]()},
		{"result", "result", reflect.TypeFor[execResult]()}, {"verified", "verified", reflect.TypeFor[backups.Verified]()},
	} {
		event := testkit.Must(jsonschema.UnmarshalJSON(bytes.NewReader(testkit.Must(json.Marshal(filled(c.of).Interface()))))).(map[string]any)
		event["event"] = c.event
		testkit.Fails(t, schema.Validate(event))
		for field := range event {
			if described.Definitions[c.definition].Properties[field] == nil {
				t.Errorf("the schema of %s lacks %s", c.definition, field)
			}
		}
		if schema.Validate(map[string]any{"event": c.event}) == nil {
			t.Errorf("the schema takes an empty %s", c.event)
		}
	}
}
