//go:build linux || darwin

package procmgr_test

import (
	"fmt"
	"log"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

func Example() {
	m, err := procmgr.New(procmgr.Config{
		Policy:        procmgr.Policy{Programs: []string{"echo"}},
		DefaultLimits: procmgr.Limits{Memory: 100 << 20},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	p, err := m.Start(procmgr.Spec{Program: "echo", Args: []string{"$(no shell)"}, Timeout: time.Minute})
	if err != nil {
		fmt.Println(err)
		return
	}
	<-p.Done()
	fmt.Printf("%s%v\n", p.Output(procmgr.Stdout, 0, 1000).Data, p.Status().End)

	_, err = m.Start(procmgr.Spec{Program: "date"})
	fmt.Println(err)
	// Output:
	// $(no shell)
	// exit code 0
	// "date" is not in the allowlist: use an allowed program, or have the operator add this one
}
