#include "server/graphs/names.h"
#include "server/graphs/retention.h"
#include "tests/server/fixtures.h"

namespace gradwire::server {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Publishes a version ten steps on from `head`, whose weight is its count of steps.
absl::Status AddTrained(ServedGraph& graph, ServedGraph::Head head) {
  ServedGraph::Update update{head.trained};
  const auto steps = static_cast<float>(update.trained.state.steps += 10);
  update.trained.model.weights[0] = Tensor::Of<float>({1, 1}, {steps});
  update.info.set_origin(v1::Version::TRAIN);
  return graph.Publish(head, update);
}

ServedGraph::Head HeadOf(ServedGraph& graph) { return graph.HeadOf(graph.era()).value(); }

void AddTrained(ServedGraph& graph, int count = 1) {
  for (int i = 0; i < count; ++i) ASSERT_EQ(AddTrained(graph, HeadOf(graph)), absl::OkStatus());
}

std::vector<int64_t> Numbers(const ServedGraph& graph) {
  std::vector<int64_t> numbers;
  for (const v1::Version& version : graph.versions()) numbers.push_back(version.number());
  return numbers;
}

using RegistryTest = WithRegistry;

TEST_F(RegistryTest, NumbersGoOnAfterADelete) {
  PutLine();
  EXPECT_THAT(Numbers(*PutLine()), ElementsAre(1, 2));
  ASSERT_TRUE(registry_->Delete("m").ok());
  EXPECT_THAT(registry_->Find("m"), Fails(kNotFound, "no graph"));
  EXPECT_THAT(registry_->Delete("m"), Fails(kNotFound, "no graph"));
  Restart();
  EXPECT_THAT(registry_->All(), IsEmpty());
  EXPECT_THAT(Numbers(*PutLine()), ElementsAre(3));
}

TEST_F(RegistryTest, UploadedLabelledAndPinnedVersionsAreNeverDropped) {
  const auto graph = PutLine();
  AddTrained(*graph, 2);
  ASSERT_TRUE(graph->SetLabel("good", 2).ok());
  VersionPtr pinned = graph->Pin({3}).value();
  AddTrained(*graph, 5);
  EXPECT_THAT(Numbers(*graph), ElementsAre(1, 2, 3, testing::_, 8));
  pinned.reset();
  AddTrained(*graph);
  EXPECT_THAT(Numbers(*graph), ElementsAre(1, 2, testing::_, 9));

  ASSERT_TRUE(graph->DeleteVersion(1).ok());
  EXPECT_THAT(graph->Pin({1}), Fails(kNotFound, "version 1 is no longer kept; the latest is 9"));
  EXPECT_THAT(graph->Pin({10}), Fails(kNotFound, "version 10 does not exist"));
  EXPECT_THAT(graph->Pin({-1}), Fails(kInvalidArgument, "-1"));
}

TEST_F(RegistryTest, AVersionThatIsOnlyInTheStoreIsNotQuick) {
  AddTrained(*PutLine(), 2);
  Restart();
  const auto graph = registry_->Find("m").value();
  EXPECT_EQ(graph->Pin({}, /*quickly=*/true).value()->model.weights[0].DoubleAt(0), 20);
  EXPECT_TRUE(IsNotQuick(graph->Pin({2}, /*quickly=*/true).status()));
  EXPECT_EQ(graph->Pin({2}).value()->model.weights[0].DoubleAt(0), 10);
  EXPECT_EQ(graph->Pin({2}, /*quickly=*/true).value()->lineage, Latest(*graph)->lineage);
}

TEST_F(RegistryTest, AVersionLeavesMemoryWithItsLabelOrWhenOthersAreNamed) {
  const auto graph = PutLine();
  for (int i = 0; i < 7; ++i) ASSERT_TRUE(PutLine()->SetLabel("prod", 0).ok());
  EXPECT_EQ(forgotten_.size(), 7);
  for (int64_t number = 1; number <= 6; ++number) ASSERT_TRUE(graph->Pin({number}).ok());
  EXPECT_EQ(forgotten_.size(), 7 + 2);
}

TEST_F(RegistryTest, AnUploadEndsTheEraAndResetsTheOptimiser) {
  const auto graph = PutLine();
  AddTrained(*graph);
  const ServedGraph::Head head = HeadOf(*graph);
  EXPECT_EQ(head.trained.state.steps, 10);

  PutLine();
  EXPECT_THAT(graph->HeadOf(head.era), Fails(kAborted, "replaced"));
  EXPECT_THAT(AddTrained(*graph, head), Fails(kAborted, "replaced"));
  EXPECT_EQ(HeadOf(*graph).trained.state.steps, 0);
  EXPECT_THAT(Numbers(*graph), ElementsAre(1, 2, 3));
}

TEST_F(RegistryTest, ATrainedVersionCannotBringBackADeletedGraph) {
  const auto graph = PutLine();
  const ServedGraph::Head head = HeadOf(*graph);
  ASSERT_TRUE(registry_->Delete("m").ok());
  const auto successor = PutLine();
  EXPECT_THAT(AddTrained(*graph, head), Fails(kAborted, "deleted"));
  EXPECT_THAT(graph->Pin({}), Fails(kNotFound, "deleted"));
  EXPECT_THAT(Numbers(*successor), ElementsAre(2));
}

TEST_F(RegistryTest, AGraphIsForgottenOnceNothingPinsIt) {
  VersionPtr pinned = Latest(*PutLine());
  const uint64_t id = pinned->model.graph->id();
  ASSERT_TRUE(registry_->Delete("m").ok());
  EXPECT_THAT(forgotten_, IsEmpty());
  pinned.reset();
  EXPECT_THAT(forgotten_, ElementsAre(id));
}

TEST_F(RegistryTest, RefusesNamesThatAreNotPlain) {
  for (const std::string name : {"a/b", "..", "-v", "a b", "a\n", "a\"", "é"}) {
    EXPECT_THAT(Put(name), Fails(kInvalidArgument, "letters")) << name;
    EXPECT_THAT(registry_->Find(name), Fails(kInvalidArgument, "letters")) << name;
  }
  EXPECT_THAT(CheckName("graph", ""), Fails(kInvalidArgument, "no graph"));
  EXPECT_TRUE(CheckName("graph", std::string(128, 'a')).ok());
  EXPECT_THAT(CheckName("graph", std::string(129, 'a')), Fails(kInvalidArgument, "128"));
}

TEST_F(RegistryTest, SeriesGoWithTheirGraph) {
  const auto graph = PutLine();
  graph->metrics().RecordCall(1, kAborted, 0.3);
  graph->metrics().RecordTrainingStep(0.25);
  metrics_.no_graph().RecordCall(0, kNotFound, 1e-6);
  const std::string text = metrics_.Render();
  for (const char* line : {
           R"(gradwire_requests_total{code="ABORTED",graph="m",method="Train"} 1)",
           R"(gradwire_requests_total{code="NOT_FOUND",graph="",method="Evaluate"} 1)",
           R"(gradwire_request_duration_seconds_bucket{graph="m",method="Train",le="0.25"} 0)",
           R"(gradwire_request_duration_seconds_bucket{graph="m",method="Train",le="0.5"} 1)",
           R"(gradwire_training_steps_total{graph="m"} 1)",
           R"(gradwire_training_loss{graph="m"} 0.25)",
           R"(gradwire_latest_version{graph="m"} 1)",
           R"(gradwire_plan_cache_hits_total 7)",
       }) {
    EXPECT_THAT(text, HasSubstr(std::string(line) + "\n"));
  }

  ASSERT_TRUE(registry_->Delete("m").ok());
  graph->metrics().RecordCall(1, kOk, 1);
  EXPECT_THAT(metrics_.Render(), Not(HasSubstr(R"(graph="m")")));
  PutLine();
  EXPECT_THAT(metrics_.Render(), Not(HasSubstr(R"(graph="m",method)")));
}

// The ages of the versions that are kept, after one has come at each of `times`.
std::vector<double> KeptAges(const std::vector<double>& times) {
  std::vector<int64_t> kept;
  const auto aged_at = [&](double now) {
    std::vector<AgedVersion> aged = {{-1, now, true}};  // The upload.
    for (const int64_t i : kept) aged.push_back({i, now - times[i], false});
    return aged;
  };
  for (int64_t i = 0; i < std::ssize(times); ++i) {
    for (const int64_t dropped : VersionsToDrop(aged_at(times[i]), 16)) std::erase(kept, dropped);
    kept.push_back(i);
  }
  EXPECT_EQ(kept.size(), 16);
  EXPECT_EQ(kept[8], times.size() - 8);
  std::vector<double> ages;
  ages.reserve(kept.size());
  for (const int64_t i : kept) ages.push_back(times.back() - times[i]);
  return ages;
}

TEST(RetentionTest, ABurstLeavesTheOlderVersions) {
  constexpr double kDay = 86'400;
  std::vector<double> times;
  for (int day = 1; day <= 30; ++day) times.push_back(day * kDay);
  for (int i = 0; i < 2000; ++i) times.push_back(31 * kDay + i * 1e-3);
  const std::vector<double> ages = KeptAges(times);
  EXPECT_GE(std::ranges::count_if(ages, [&](double age) { return age >= kDay; }), 4);
  EXPECT_THAT(ages, testing::Contains(testing::DoubleNear(kDay, 3)));  // The last before it.
}

TEST(RetentionTest, ASteadyStreamLeavesAVersionOfEveryAge) {
  std::vector<double> times(10'000);
  std::ranges::iota(times, 1);
  std::vector<double> ages = KeptAges(times);
  ages.insert(ages.begin(), times.back());
  for (size_t i = 1; i + 1 < ages.size(); ++i) EXPECT_LT(ages[i - 1] / ages[i], 10) << ages[i];
}

TEST(TurnQueueTest, GrantsTurnsInOrderAndLetsAWaiterLeave) {
  TurnQueue queue;
  TurnQueue::Turn held = queue.Wait({}, 5).value();
  std::vector<int> order;
  std::vector<std::jthread> waiters;
  for (int i = 0; i < 4; ++i) {
    waiters.emplace_back([&, i](const std::stop_token& stop) {
      const auto turn = queue.Wait(stop, 5);
      order.push_back(turn.ok() ? i : -i);
    });
    WaitUntil([&] { return queue.length() == i + 2; });
  }
  EXPECT_THAT(queue.Wait({}, 5).status(), Fails(kResourceExhausted, "5 calls"));

  waiters[2].request_stop();
  waiters[2].join();
  held.reset();
  for (const int i : {0, 1, 3}) waiters[i].join();
  EXPECT_THAT(order, ElementsAre(-2, 0, 1, 3));
  EXPECT_EQ(queue.length(), 0);
}

}  // namespace
}  // namespace gradwire::server
