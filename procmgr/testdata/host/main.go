// Command host launches the program that its arguments name, and prints the output or the error.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/mcpsafe/mcpsafe/procmgr"
	_ "github.com/mcpsafe/mcpsafe/procmgr/testdata/host/settings"
)

func main() {
	m, err := procmgr.New(procmgr.Config{Policy: procmgr.Policy{Programs: os.Args[1:2]}})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	p, err := m.Start(procmgr.Spec{Program: os.Args[1], Args: os.Args[2:]})
	if err != nil {
		fmt.Println(err)
		return
	}
	<-p.Done()
	fmt.Printf("%s", p.Output(procmgr.Stdout, 0, 1<<20).Data)
}
