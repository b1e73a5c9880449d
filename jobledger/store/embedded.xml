<!-- Named to the embedded engine, which would otherwise load any config.xml in the working folder. -->
<clickhouse/>
