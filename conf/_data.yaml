data_root: ${oc.env:BENCH_DATA,data}
