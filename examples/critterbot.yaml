# Over 2,000 questions about 100 seconds of the Critterbot, the robot of the Horde papers.
#
#   horde replay wandering.crtrlog --spec examples/critterbot.yaml --report critterbot.html
#
# The recording is not part of this project. The RLAI lab at the University of Alberta made it,
# and published it under the Eclipse Public License 1.0 in github.com/rlpark/critterbot.
rate_hz: 100

sensors:
  ir: {range: [0, 255], size: 10}        # Distance sensors around the body; more is nearer.
  beacon: {range: [0, 200], size: 8}     # Infrared light.
  light: {range: [80, 340], size: 4}
  heat: {range: [-190, 130], size: 8}
  speed: {range: [-35, 35], size: 3}     # One per wheel, as are the next two.
  current: {range: [0, 110], size: 3}
  warmth: {range: [-6, 6], size: 3}
  accel: {range: [-500, 500], size: 3}
  mag: {range: [-180, 180], size: 3}
  spin: [-200, 310]

# The commands (x, y, turn) are (20, 0, 0), (0, -20, 0), (0, 20, 20) and (-20, 0, 20).
actions: [forward, sideways, sideways_turn, back_turn]

log:
  time: LocalTime / 1000
  action: optionIndex % 4    # The rest of the index says for how long the action was held.
  blank: PowerSource == -1   # The first row was written before the first reading.
  # Weights start at zero, so signals that lie far from it are moved there.
  sensors:
    ir: [IRDistance0, IRDistance1, IRDistance2, IRDistance3, IRDistance4,
         IRDistance5, IRDistance6, IRDistance7, IRDistance8, IRDistance9]
    beacon: [IRLight0, IRLight1, IRLight2, IRLight3, IRLight4, IRLight5, IRLight6, IRLight7]
    light: [Light0, Light1, Light2, Light3]
    heat: "[Thermal0, Thermal1, Thermal2, Thermal3, Thermal4, Thermal5, Thermal6, Thermal7] - 14750"
    speed: [MotorSpeed0, MotorSpeed1, MotorSpeed2]
    current: [MotorCurrent0, MotorCurrent1, MotorCurrent2]
    warmth: "[MotorTemperature0, MotorTemperature1, MotorTemperature2] - 130"
    accel: [AccelX, AccelY, AccelZ - 980]
    mag: [MagX - 615, MagY - 631, MagZ - 433]
    spin: RotationVel

features:
  default:
    - bias
    - tiles: {each: [ir, beacon, light, heat, speed, current, warmth, accel, mag, spin]}
    - tiles: {of: ["light[0]", "light[2]"], tilings: 4, bins: 4}
    - tiles: {of: ["mag[0]", "mag[2]"], tilings: 4, bins: 4}

questions:
  # On-policy: what will each signal be while the robot goes on as it does? 46 × 6 = 276.
  - name: "{s}@{h}s"
    reward: "{s}"
    horizon: "{h}"
    average: true
    for_each:
      h: &horizons [0.05, 0.1, 0.2, 0.5, 1, 2]
      s: &signals ["ir[0]", "ir[1]", "ir[2]", "ir[3]", "ir[4]", "ir[5]", "ir[6]", "ir[7]", "ir[8]",
                   "ir[9]", "beacon[0]", "beacon[1]", "beacon[2]", "beacon[3]", "beacon[4]",
                   "beacon[5]", "beacon[6]", "beacon[7]", "light[0]", "light[1]", "light[2]",
                   "light[3]", "heat[0]", "heat[1]", "heat[2]", "heat[3]", "heat[4]", "heat[5]",
                   "heat[6]", "heat[7]", "speed[0]", "speed[1]", "speed[2]", "current[0]",
                   "current[1]", "current[2]", "warmth[0]", "warmth[1]", "warmth[2]", "accel[0]",
                   "accel[1]", "accel[2]", "mag[0]", "mag[1]", "mag[2]", spin]

  # Off-policy: what would it be if the robot kept to one action? 46 × 6 × 4 = 1,104.
  - name: "{s}@{h}s:{a}"
    policy: "{a}"
    reward: "{s}"
    horizon: "{h}"
    average: true
    for_each:
      a: &actions [forward, sideways, sideways_turn, back_turn]
      h: *horizons
      s: *signals

  # How much of the time will something be near each distance sensor? 10 × 6 × 4 = 240.
  - name: "near[{i}]@{h}s:{a}"
    policy: "{a}"
    reward: "ir[{i}] > 128"
    horizon: "{h}"
    average: true
    for_each: {a: *actions, h: *horizons, i: {count: 10}}

  # Options that end at an obstacle, or else after a second on average.
  # For how long would the option run? 10 × 3 × 4 = 120.
  - name: "seconds_until_ir[{i}]_{level}:{a}"
    policy: "{a}"
    termination: "1 if ir[{i}] > {level} else 0.01"
    reward: dt
    for_each: {a: *actions, i: {count: 10}, level: [64, 128, 192]}

  # And what would each signal be at its end? 46 × 2 × 4 = 368.
  - name: "{s}_when_ir[{i}]_near:{a}"
    policy: "{a}"
    termination: "1 if ir[{i}] > 128 else 0.01"
    outcome: "{s}"
    for_each: {a: *actions, i: [0, 5], s: *signals}
