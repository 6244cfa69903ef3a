// The JVM's options and files.

/** The image's start script hides Kafka's own choice of these, and a small pod would get the serial collector. */
export const G1 =
  '-XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent';

/** The image's own file writes hourly logs that nothing deletes, and keeps the controller's out of `kubectl logs`. */
export const CONSOLE_LOGGING = `Configuration:
  Appenders:
    Console:
      name: STDOUT
      PatternLayout:
        pattern: "[%d] %p %m (%c)%n"
  Loggers:
    Root:
      level: INFO
      AppenderRef:
        - ref: STDOUT
`;

/** For Prometheus' JMX exporter, which makes names and labels of the beans' own. It adds the JVM's metrics itself. */
export const METRIC_RULES = `lowercaseOutputName: true
includeObjectNames: ["kafka.*:*"]
`;
