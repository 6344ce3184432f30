<?xml version="1.0" encoding="UTF-8"?>
<!-- Everything goes to standard output. A Supervisor copies its workers' output into its own log. -->
<Configuration>
  <Appenders>
    <Console name="out">
      <PatternLayout pattern="%d{HH:mm:ss.SSS} %p %c{1} %m%n"/>
    </Console>
  </Appenders>
  <Loggers>
    <Root level="info">
      <AppenderRef ref="out"/>
    </Root>
  </Loggers>
</Configuration>
